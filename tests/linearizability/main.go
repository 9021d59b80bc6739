// Command linearizability checks histories of etcd keys with Porcupine.
//
// It reads a JSON list of registers from standard input, and prints the name of each one that is not linearizable.
// For each of those it writes a visualization into the directory that its argument names.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/anishathalye/porcupine"
)

const timeout = 10 * time.Minute

// register is the history of one key between two recoveries.
type register struct {
	Name string
	// A recovery leaves the key with an earlier value, which the first operation shows.
	IsRecovered bool `json:"is_recovered"`
	Operations  []operation
}

type operation struct {
	Client       int
	Call, Return int64
	// One of "Get", "Put", "Swap" and "FailedSwap".
	Kind string
	// The mod revision that a swap requires.
	Expected int64
	// What was read or written. A key that does not exist has 0 for both.
	Value, Revision int64
}

type state struct {
	isKnown         bool
	value, revision int64
}

func step(before state, op operation) (bool, state) {
	after := state{true, op.Value, op.Revision}
	matches := before.revision == op.Expected
	switch op.Kind {
	case "Get":
		return !before.isKnown || before == after, after
	case "Put":
		return op.Revision > before.revision, after
	case "Swap":
		return (!before.isKnown || matches) && op.Revision > before.revision, after
	case "FailedSwap":
		return !before.isKnown || !matches, before
	}
	panic("unknown operation " + op.Kind)
}

func check(r register, dir string) error {
	model := porcupine.Model{
		Init:              func() any { return state{isKnown: !r.IsRecovered} },
		Step:              func(before, input, _ any) (bool, any) { return step(before.(state), input.(operation)) },
		DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
	}
	var history []porcupine.Operation
	for _, op := range r.Operations {
		history = append(history, porcupine.Operation{ClientId: op.Client, Input: op, Call: op.Call, Return: op.Return})
	}
	switch porcupine.CheckOperationsTimeout(model, history, timeout) {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return fmt.Errorf("%s was not decided in %s", r.Name, timeout)
	}
	fmt.Println(r.Name)
	_, info := porcupine.CheckOperationsVerbose(model, history, timeout)
	return porcupine.VisualizePath(model, info, filepath.Join(dir, r.Name+".html"))
}

func main() {
	var registers []register
	if err := json.NewDecoder(os.Stdin).Decode(&registers); err != nil {
		log.Fatal(err)
	}
	for _, r := range registers {
		if err := check(r, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}

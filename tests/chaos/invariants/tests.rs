use super::*;
use crate::history::{Answer, Call, Keeps, Reply, Request, Time};
use crate::{client::WATCHERS, schedule::Source};

/// Builds a history, starting from one that passes. Members are letters, and a capital is a member's second Pod.
struct Script {
    entries: Vec<Entry>,
    now: Time,
}

fn names(letters: &str) -> BTreeSet<String> {
    letters.to_lowercase().chars().map(String::from).collect()
}

impl Script {
    fn empty() -> Self {
        Self { entries: Vec::new(), now: 0 }
    }

    fn new() -> Self {
        let start = Self::empty()
            .then(Event::Replicas(3))
            .then(Event::Pods(names("abc")))
            .then(Event::Wrote { serial: 1, revision: 2 });
        let outage = start.read_at(2).available(true).serve(1, "abc", "abc").down(4).available(false).down(4);
        outage.serve(1, "abc", "abc").available(true).holds("a", &[1])
    }

    fn then(mut self, event: Event) -> Self {
        let is_shared = matches!(event, Event::ControllerBlocked { .. } | Event::Renewed);
        self.entries.push(Entry { at: self.now, cluster: if is_shared { "" } else { "db" }.into(), event });
        self.now += 1;
        self
    }

    fn serve(mut self, seconds: Time, pods: &str, voters: &str) -> Self {
        for _ in 0..seconds * 4 {
            let answer = |pod: char| Answer {
                member: pod.to_lowercase().collect(),
                pod: pod.into(),
                at: self.now + 5,
            };
            let served = pods.chars().map(answer).collect();
            self = self.then(Event::Round { served, voters: (!voters.is_empty()).then(|| names(voters)) });
            self.now += 249;
        }
        self
    }

    fn down(self, seconds: Time) -> Self {
        self.serve(seconds, "", "")
    }

    fn available(self, is_available: bool) -> Self {
        self.then(Event::Available(is_available))
    }

    fn holds(self, member: &str, serials: &[u64]) -> Self {
        self.then(Event::Holds { member: member.into(), serials: serials.iter().copied().collect() })
    }

    fn stop(self, member: &str, controller: &str) -> Self {
        self.then(Event::Stopped { member: member.into(), by: format!("quorate-{controller}-controller") })
    }

    /// The cluster is down throughout.
    fn blocked(self, seconds: Time) -> Self {
        let since = self.now;
        self.down(seconds).then(Event::ControllerBlocked { since })
    }

    fn wrote(self, serial: u64, revision: i64) -> Self {
        self.then(Event::Wrote { serial, revision })
    }

    fn request(self, call: Call, reply: Reply) -> Self {
        let micros = [self.now * 1000, self.now * 1000 + 500];
        self.then(Event::Request(Request { client: 0, register: 0, micros, call, reply }))
    }

    fn read_at(self, revision: i64) -> Self {
        self.request(Call::Get, Reply::Read { value: 0, mod_revision: 0, revision })
    }

    /// By every watcher.
    fn watched(self, revision: i64, value: Option<u64>) -> Self {
        let micros = self.now * 1000;
        (0..WATCHERS)
            .fold(self, |script, watcher| script.then(Event::Watched { watcher, revision, value, micros }))
    }

    fn compacted(self, revision: i64) -> Self {
        (0..WATCHERS).fold(self, |script, watcher| script.then(Event::Compacted { watcher, revision }))
    }

    fn recovered(self, since: Time, keeps: Keeps) -> Self {
        self.then(Event::Recovered { since, source: Source::Snapshot, keeps, crashes: Vec::new() })
    }

    #[track_caller]
    fn passes(self) -> Verdict {
        let verdict = check(&self.entries);
        assert!(verdict.failures.is_empty(), "{verdict}");
        verdict
    }

    #[track_caller]
    fn fails(self, words: &str) {
        let verdict = check(&self.entries);
        let is_expected = |failure: &String| failure.contains(words);
        assert!(!verdict.failures.is_empty() && verdict.failures.iter().all(is_expected), "{verdict}");
    }
}

#[test]
fn a_correct_run_passes_and_is_counted() {
    let verdict = Script::new().passes();
    assert_eq!((verdict.writes, verdict.outages, verdict.longest_stale_status), (1, 1, 4000));
}

#[test]
fn every_voter_must_hold_every_acknowledged_write() {
    Script::new().holds("b", &[1, 2]).passes();
    Script::new().holds("b", &[2]).fails("b lacks 1 acknowledged writes");
}

#[test]
fn a_cluster_must_recover() {
    Script::new().then(Event::Stuck("QuorumLost".into())).fails("did not recover");
}

#[test]
fn a_run_without_writes_or_outages_proves_nothing() {
    let without = |is_dropped: fn(&Event) -> bool| {
        let mut script = Script::new();
        script.entries.retain(|entry| !is_dropped(&entry.event));
        script
    };
    Script::empty().fails("proves nothing");
    without(|event| matches!(event, Event::Wrote { .. })).fails("no write was acknowledged");
    without(|event| matches!(event, Event::Request(_))).fails("no request");
    without(|event| matches!(event, Event::Holds { .. })).fails("not read back");
    without(|event| matches!(event, Event::Round { served, .. } if served.is_empty())).fails("no outage");
    without(|event| matches!(event, Event::Available(_))).fails("no outage");
    Script::new().then(Event::ControllerBlocked { since: 0 }).fails("no outage");
}

#[test]
fn a_roll_that_shows_no_restart_proves_nothing() {
    let rolled = || Script::new().then(Event::Fault { kind: "Roll".into() });
    rolled().fails("no restart was seen");
    rolled().stop("a", "cluster").passes();
}

#[test]
fn available_must_not_stay_or_become_true_five_seconds_into_an_outage() {
    Script::new().down(5).available(false).down(9).passes();
    Script::new().down(6).available(false).down(9).fails("True 6.0 s into an outage");
    Script::new()
        .down(3)
        .available(false)
        .down(6)
        .available(true)
        .available(false)
        .down(1)
        .fails("True 9.0 s into");
    Script::new().down(4).then(Event::Wrote { serial: 1, revision: 3 }).down(4).passes();
}

#[test]
fn a_slow_read_ends_an_outage_when_it_is_answered_and_no_sooner() {
    let down = || Script::new().down(3).available(false).down(9);
    down().then(Event::ReadLate).available(true).down(1).passes();
    down().available(true).down(1).then(Event::ReadLate).fails("into an outage");
    down().then(Event::ReadLate).available(true).down(6).fails("into an outage");
}

#[test]
fn a_blocked_controller_is_exempt_until_it_leads_again_and_no_longer() {
    let back = || Script::new().down(2).blocked(20).down(15).then(Event::Renewed);
    back().down(4).available(false).down(9).passes();
    back().down(6).available(false).down(9).fails("into an outage");
    // It never leads again.
    Script::new().blocked(1).down(34).passes();
    Script::new().blocked(1).down(37).fails("into an outage");
    // It was late before the fault.
    Script::new().down(6).blocked(5).then(Event::Renewed).available(false).fails("into an outage");
}

#[test]
fn a_restart_lasts_until_the_new_pod_serves() {
    let stopped = || Script::new().stop("a", "cluster").serve(1, "abc", "abc");
    let roll =
        stopped().serve(2, "bc", "abc").serve(1, "Abc", "abc").stop("b", "cluster").serve(1, "Ac", "abc");
    assert_eq!(roll.passes().restarts, 2);
    for controller in ["cluster", "member"] {
        stopped()
            .stop("b", controller)
            .serve(1, "c", "abc")
            .fails("the restart of b at 11.0 s, during the restart of a");
    }
    stopped().serve(1, "bc", "abc").serve(2, "c", "abc").stop("b", "cluster").down(1).passes();
    stopped().serve(1, "bc", "abc").serve(1, "c", "ac").fails("the removal of b");
}

#[test]
fn hibernation_may_stop_each_member_once() {
    let asleep = || Script::new().then(Event::Replicas(0)).stop("a", "member").stop("b", "member").down(1);
    asleep().passes();
    let awake = asleep().then(Event::Replicas(3)).serve(1, "ABc", "abc");
    awake.stop("a", "member").stop("b", "member").down(1).fails("two disruptions");
}

#[test]
fn a_replacement_lasts_until_there_are_enough_voters_again() {
    let short = || Script::new().serve(1, "bc", "bc").then(Event::Pods(names("bc")));
    assert_eq!(short().serve(1, "bcd", "bcd").serve(1, "cd", "cd").passes().removals, 2);
    short().serve(1, "c", "c").fails("the removal of b");
    short().stop("b", "cluster").serve(1, "c", "bc").fails("the restart of b");
    short().then(Event::Replicas(1)).serve(1, "bc", "bc").serve(1, "c", "c").passes();
}

#[test]
fn scaling_down_takes_one_member_at_a_time() {
    let shrinking = || Script::new().then(Event::Replicas(1));
    let first = || shrinking().serve(1, "bc", "bc");
    first().then(Event::Pods(names("bc"))).serve(1, "c", "c").passes();
    first().serve(1, "c", "c").fails("the removal of b");
    shrinking().then(Event::Pods(names("c"))).serve(1, "c", "c").fails("two disruptions");
}

const BUMPED: i64 = 1 << 50;

#[test]
fn a_recovery_may_lose_only_what_its_request_said() {
    // The one voter that is read back has only the first write.
    let after = |keeps| Script::new().wrote(2, 3).recovered(0, keeps).read_at(BUMPED);
    assert_eq!(after(Keeps::UpToRevision(2)).passes().lost_in_recoveries, 1);
    after(Keeps::UpToTime(9000)).passes();
    for keeps in [Keeps::UpToRevision(3), Keeps::UpToTime(20_000), Keeps::Everything] {
        after(keeps).fails("a lacks 1 acknowledged writes, from 2");
    }
    after(Keeps::UpToRevision(2)).wrote(3, BUMPED + 1).fails("from 3");
}

#[test]
fn a_recovery_may_take_a_register_back_only_as_far_as_its_request_said() {
    let put =
        |script: Script, value, revision| script.request(Call::Put { value }, Reply::Written { revision });
    let after = |last| put(put(Script::new(), 7, 3), 8, 4).recovered(0, Keeps::UpToRevision(last));
    let read = |script: Script, value| {
        script.request(Call::Get, Reply::Read { value, mod_revision: 3, revision: BUMPED })
    };
    read(after(3), 7).passes();
    read(after(4), 7).fails("had lost its write of revision 4");
    read(after(3), 8).fails("two different changes at revision 3");
}

#[test]
fn a_recovery_may_stop_every_member_but_excuses_nothing_after_it() {
    let stop_two = |script: Script| script.stop("a", "member").stop("b", "member").down(1);
    let recovered = || stop_two(Script::new()).recovered(10_000, Keeps::Everything);
    recovered().passes();
    stop_two(recovered().serve(1, "ABc", "abc")).fails("two disruptions");
}

#[test]
fn a_revision_neither_falls_nor_is_used_twice() {
    Script::new().read_at(5).read_at(5).read_at(BUMPED).passes();
    Script::new().read_at(5).read_at(4).fails("the revision fell from 5 to 4");
    Script::new().wrote(1, 2).fails("two writes got the revision 2");
}

#[test]
fn a_watch_is_in_order_complete_and_agrees_with_the_writes() {
    let watching = || Script::new().watched(2, None);
    watching()
        .compacted(BUMPED)
        .watched(BUMPED + 1, None)
        .then(Event::Settled { revision: BUMPED + 1 })
        .passes();
    watching().watched(4, None).fails("from revision 2 to 4");
    watching().watched(2, None).fails("from revision 2 to 2");
    watching().watched(BUMPED, None).fails("a watch went from");
    watching().compacted(9).fails("with no revision bump");
    watching().then(Event::Settled { revision: 3 }).fails("stopped at revision 2 of 3");
    let one = Script::new().then(Event::Watched { watcher: 0, revision: 2, value: None, micros: 0 });
    one.then(Event::Settled { revision: 2 }).fails("stopped at revision 1 of 2");
    let put = watching().request(Call::Put { value: 7 }, Reply::Written { revision: 3 });
    put.watched(3, Some(8)).fails("two different changes at revision 3");
}

#[test]
fn a_write_with_no_reply_is_checked_only_if_it_was_seen() {
    let unknown = || Script::new().watched(2, None).request(Call::Put { value: 7 }, Reply::Unknown);
    let count =
        |script: Script| script.passes().registers.iter().map(|it| it.operations.len()).sum::<usize>();
    assert_eq!([count(unknown()), count(unknown().watched(3, Some(7)))], [1, 2]);
    unknown()
        .request(Call::Get, Reply::Read { value: 8, mod_revision: 3, revision: 3 })
        .fails("nobody wrote");
}

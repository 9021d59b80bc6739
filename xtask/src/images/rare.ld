/* The kernel maps code 64 KiB at a time, so a function that never runs is resident if it lies near one that does.
   This sets apart what a healthy controller in a Pod seldom or never runs. Cargo does not notice edits here. */
SECTIONS {
  .text.rare : {
    /* Reading a kubeconfig, and its token commands' output */
    *(.text.*serde_saphyr* .text.*granit_parser* .text.*annotate_snippets*)
    *(.text.*file_config*)
    *(.text.*jsonpath_rust* .text.*4pest* .text.*regex* .text.*aho_corasick*)
    /* Backtraces */
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz_oxide*)
    /* Help, and debug output */
    *(.text.*clap_builder6output*)
    *(.text.*fmt..Debug*)
  }
} INSERT AFTER .text;

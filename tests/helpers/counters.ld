/* Gathers gcov's counts, which -fdata-sections has set apart, on pages of their own. See counters.c. */
SECTIONS
{
    .counters (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE))
    {
        HIDDEN(counters_start = .);
        *(.bss.__gcov0.*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        HIDDEN(counters_end = .);
    }
    /* Past the note's header. */
    HIDDEN(counters_build_id = ADDR(.note.gnu.build-id) + 16);
}
INSERT BEFORE .bss;

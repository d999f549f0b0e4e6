/* translation.h: Translates messages into the user's language, through gettext. The process's
 * locale is left alone, so that what a broker stores and sends is the same in every language. */
#pragma once

/* For programs, before they start threads. Lets LANG choose a language even if the host has not
 * generated that locale, as containers seldom have. */
void translation_prepare(void);

/* For a program that speaks to many people: the language from now on, such as "ja". Call it first
 * before any thread starts, and later only from one. */
void translation_choose(const char *language);

/* The text itself if it has no translation. Any thread. */
const char *translation_of(const char *text);

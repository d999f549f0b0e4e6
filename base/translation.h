/* translation.h: Translates messages into the user's language, through gettext. The process's
 * locale is left alone, so that what a broker stores and sends is the same in every language. */
#pragma once

/* Call this before any thread starts. It lets LANG choose a language even if the host has not
 * generated that locale, which is common in containers. */
void translation_prepare(void);

/* Returns our name for the language of a tag such as "zh-CN" or "ja_JP.UTF-8", or NULL if we have
 * no such language. */
const char *translation_find(const char *tag);

/* Switches to a language such as "ja", for a program that serves many people. Make the first call
 * before any thread starts, and all later calls from a single thread. */
void translation_choose(const char *language);

/* Returns the translation, or the text itself if it has none. Any thread may call this. */
const char *translation_of(const char *text);

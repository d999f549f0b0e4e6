#include "base/translation.h"

#include <fnmatch.h>
#include <libintl.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"

#define DOMAIN "sandgate"

static const char *locale_named(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_MESSAGES", "LANG"};

    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!text_is_empty(getenv(variables[i])))
            return getenv(variables[i]);
    return "C";
}

void translation_prepare(void)
{
    if (text_is_empty(getenv("LANGUAGE")))
        setenv("LANGUAGE", locale_named(), true);
}

const char *translation_find(const char *tag)
{
    static const char *const patterns[][2] = {
        {"en?([-_.]*)", "en"}, {"ja?([-_.]*)", "ja"}, {"zh?([-_]@(cn|sg|hans*))?(.*)", "zh_CN"}};

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i][0], tag, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return patterns[i][1];
    return NULL;
}

void translation_choose(const char *language)
{
    /* The variable is changed in place, because setenv is not safe while other threads read the
     * environment. */
    static char variable[48];
    bool is_first = variable[0] == '\0';

    snprintf(variable, sizeof(variable), "LANGUAGE=%s", language);
    if (is_first) {
        putenv(variable);
        /* gettext does not translate under the C locale. */
        setenv("LC_ALL", "en_US.UTF-8", true);
    }
    /* Setting the domain again makes gettext drop its cached translations. */
    textdomain(textdomain(NULL));
}

/* Finds the translation files. It looks beside the program first, which covers a build folder and a
 * moved installation, and then in the installed location. */
static void domain_bind(void)
{
    static const char *const near[] = {"po", "../share/locale"};

    bindtextdomain(DOMAIN, SANDGATE_LOCALE_FOLDER);
    bind_textdomain_codeset(DOMAIN, "UTF-8");
    for (size_t i = 0; i < COUNT_OF(near); i++) {
        AUTO_FREE char *folder = program_path(near[i]);
        AUTO_FREE char *sample = string_format("%s/ja/LC_MESSAGES/" DOMAIN ".mo", folder);

        if (folder[0] == '/' && access(sample, R_OK) == 0)
            bindtextdomain(DOMAIN, folder);
    }
}

const char *translation_of(const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    /* For an empty string, gettext would return its catalogue's header. */
    if (text_is_empty(text))
        return text;

    locale_t wanted = newlocale(LC_MESSAGES_MASK, "", NULL);
    if (wanted == NULL)
        wanted = newlocale(LC_MESSAGES_MASK, "C.UTF-8", NULL);
    if (wanted == NULL)
        return text;

    pthread_once(&once, domain_bind);
    locale_t before = uselocale(wanted);
    const char *translation = dgettext(DOMAIN, text);
    uselocale(before);
    freelocale(wanted);
    return translation;
}

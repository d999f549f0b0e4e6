import('i18n').gettext('sandgate', languages: ['ja', 'zh_CN'])

package alerts

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryLanguageHasEveryPhraseWithTheSameValues(t *testing.T) {
	verbs := regexp.MustCompile(`%[a-z]`)
	english := reflect.ValueOf(languages["en"])
	for name, language := range languages {
		for field, phrase := range reflect.ValueOf(language).Fields() {
			require.NotEmpty(t, phrase.String(), "%s in %s", field.Name, name)
			require.Equal(t, verbs.FindAllString(english.FieldByName(field.Name).String(), -1), verbs.FindAllString(phrase.String(), -1),
				"%s in %s", field.Name, name)
		}
	}
	require.ErrorContains(t, Config{Language: "zh-CN"}.Validate(), "en or zh")
}

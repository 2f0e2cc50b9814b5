package oauth

import (
	"reflect"
	"strings"
	"testing"
)

var challenges = map[string]Challenge{
	``:       {},
	`Bearer`: {},
	`Bearer error="insufficient_scope", scope="a b a", resource_metadata="https://s.test/m?a=1,2"`: {"insufficient_scope", "https://s.test/m?a=1,2", []string{"a", "b"}},
	`bearer ERROR = invalid_token,Resource_Metadata=https://s.test/m`:                              {"invalid_token", "https://s.test/m", nil},
	`Basic realm="Bearer scope=x", Bearer scope=a, DPoP scope=b, error=c`:                          {Scopes: []string{"a"}},
	"Negotiate abc==\nBearer scope=a\nBearer scope=b":                                              {Scopes: []string{"a"}},
	`Negotiate abc=, Bearer error_description="no \"scope=x\", sorry" scope="a"`:                   {Scopes: []string{"a"}},
	`Bearer scope=a, scope=b, error="never closed`:                                                 {Scopes: []string{"a"}},
	"Bearer scope=\"a \x1b[2J b\u202e\"":                                                           {Scopes: []string{"a"}},
	`DPoP scope="a"`:                                                                               {},
}

func TestParseChallenge(t *testing.T) {
	for header, want := range challenges {
		if got := ParseChallenge(strings.Split(header, "\n")); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", header, got, want)
		}
	}
}

func FuzzParseChallenge(f *testing.F) {
	for header := range challenges {
		f.Add(header)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, header string) {
		c := ParseChallenge([]string{header})
		again := ParseChallenge([]string{
			`Basic realm="` + quote(header) + `"`,
			`Bearer error="` + quote(c.Error) + `", resource_metadata="` + quote(c.ResourceMetadata) + `", scope="` + strings.Join(c.Scopes, " ") + `"`,
		})
		if !reflect.DeepEqual(c, again) {
			t.Errorf("%+v came back as %+v", c, again)
		}
	})
}

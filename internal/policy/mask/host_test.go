package mask

import (
	"crypto/rand"
	"strings"
	"testing"
)

func TestASecretIsMaskedInAHostName(t *testing.T) {
	var set Set
	secret := "tK" + rand.Text()
	set.Add("key", secret)
	if got := set.Text(strings.ToLower(secret) + ".example.test:443"); got != Placeholder("key")+".example.test:443" {
		t.Errorf("got %s", got)
	}
}

package observe

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASecretReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, content := range []string{"a b", "a b\n", "\ufeff a b\r\n", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00"} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret(path, "the file wins"); got != "a b" || err != nil {
			t.Errorf("%q reads as %q, %v", content, got, err)
		}
	}
}

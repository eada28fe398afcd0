package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAHeaderMayOnlyDeclareWhatItsConditionTests(t *testing.T) {
	for code, want := range map[string]int{
		"if ok {}":                                     0,
		"if err := f(); err != nil {}":                 0,
		"if value, found := m[key]; found {}":          0,
		"switch n := f(); n {}":                        0,
		"switch n := f(); { case a: case n > 0: }":     0,
		"switch v := f(); v.(type) {}":                 0,
		"if f(); ok {}":                                1,
		"if count++; count > 1 {}":                     1,
		"if err = f(); err != nil {}":                  1,
		"if err := f(); ok { use(err) }":               1,
		"if a {} else if delete(m, key); ok {}":        1,
		"switch n := f(); { case ok: use(n) }":         1,
		"switch f(); v.(type) {}":                      1,
		"go func() { if f(); ok { if g(); ok {} } }()": 2,
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "a.go"), []byte("package a\nfunc _() {"+code+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		findings, err := checkTree(dir)
		if err != nil || len(findings) != want {
			t.Errorf("%s: got %v and %v, want %d findings", code, findings, err, want)
		}
	}
}

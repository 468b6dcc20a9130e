package oci

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAProfileAsPeopleSaveIt(t *testing.T) {
	const text = "{\"defaultAction\": \"SCMP_ACT_ALLOW\",\r\n" +
		`"syscalls": [{"names": [" mkdir "], "action": "SCMP_ACT_ERRNO"}]}`
	read := func(text string) (string, error) {
		name := filepath.Join(t.TempDir(), "profile.json")
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return readProfile(name)
	}
	plain, err := read("\ufeff" + text)
	if err != nil {
		t.Fatal(err)
	}
	if p, err := loadProfile(plain, 0); err != nil || !slices.Equal(p.rules.Syscalls[0].Names, []string{"mkdir"}) {
		t.Errorf("got %+v, %v", p.rules, err)
	}
	_, err = read(strings.Replace(text, "}]", "},]", 1))
	if err == nil || !strings.HasPrefix(err.Error(), "line 2, ") || !strings.Contains(err.Error(), "remove the comma") {
		t.Errorf("got %v", err)
	}
}

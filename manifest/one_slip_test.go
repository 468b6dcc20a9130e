package manifest

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// eachValue calls visit for every value under n, with its key if it has one.
func eachValue(n *node, visit func(key *string, value *node)) {
	for _, item := range n.items {
		visit(nil, item)
		eachValue(item, visit)
	}
	for i := range n.entries {
		visit(&n.entries[i].key, n.entries[i].value)
		eachValue(n.entries[i].value, visit)
	}
}

func render(n *node) string {
	var parts []string
	switch n.kind {
	case listKind:
		for _, item := range n.items {
			parts = append(parts, render(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case mapKind:
		for _, e := range n.entries {
			parts = append(parts, strconv.Quote(e.key)+":"+render(e.value))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case stringKind:
		return strconv.Quote(n.text)
	default:
		return n.text
	}
}

// TestOneSlipGivesOneError spoils each key and value of the full sample in turn.
func TestOneSlipGivesOneError(t *testing.T) {
	documents, fault := readJSON([]byte(readFile(t, "testdata/full.json")))
	dir, err := filepath.Abs("testdata")
	if fault != nil || err != nil {
		t.Fatal(fault, err)
	}
	root := documents[0]
	problems := func() Problems {
		pod, _, err := Load(strings.NewReader(render(root)), Options{File: "pod.json", Dir: dir})
		if err == nil {
			checkLoadedPod(t, pod)
		}
		found, _ := errors.AsType[Problems](err)
		return found
	}
	eachValue(root, func(key *string, value *node) {
		if key != nil && *key != "tier" && *key != "owner" { // labels and annotations may have any key
			right := *key
			*key += "q"
			if found := problems(); len(found) != 1 || !strings.Contains(found.Error(), "did you mean `"+right+"`?") {
				t.Errorf("misspelt %s:\n%v", right, found)
			}
			*key = right
		}
		right := *value
		wrongType := "[[]]"
		if right.kind == listKind {
			wrongType = "true"
		}
		*value = node{text: wrongType}
		if found := problems(); len(found) != 1 {
			t.Errorf("%s in place of %.60s:\n%v", wrongType, render(&right), found)
		}
		// These may be valid, or wrong in several ways, but must be survived.
		for _, odd := range []string{"null", `""`, "0", "{}", "[]", "[null, {}]"} {
			*value = node{text: odd}
			_ = problems()
		}
		*value = right
	})
}

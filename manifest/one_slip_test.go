package manifest_test

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
)

// eachValue calls visit for every value under n, with its key if it has one.
func eachValue(n *document.Node, visit func(key *string, value *document.Node)) {
	for _, item := range n.Items {
		visit(nil, item)
		eachValue(item, visit)
	}
	for i := range n.Entries {
		visit(&n.Entries[i].Key, n.Entries[i].Value)
		eachValue(n.Entries[i].Value, visit)
	}
}

func render(n *document.Node) string {
	var parts []string
	switch n.Kind {
	case document.List:
		for _, item := range n.Items {
			parts = append(parts, render(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case document.Map:
		for _, e := range n.Entries {
			parts = append(parts, strconv.Quote(e.Key)+":"+render(e.Value))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case document.String:
		return strconv.Quote(n.Text)
	default:
		return n.Text
	}
}

// TestOneSlipGivesOneError spoils each key and value of the full sample in turn.
func TestOneSlipGivesOneError(t *testing.T) {
	documents, err := parseText(readFile(t, "testdata/full.json"), "full.json")
	dir, dirErr := filepath.Abs("testdata")
	if err != nil || dirErr != nil {
		t.Fatal(err, dirErr)
	}
	root := documents[0]
	problems := func() manifest.Problems {
		pod, _, err := loadFrom(strings.NewReader(render(root)), testOptions{File: "pod.json", Dir: dir})
		if err == nil {
			checkLoadedPod(t, pod)
		}
		found, _ := errors.AsType[manifest.Problems](err)
		return found
	}
	eachValue(root, func(key *string, value *document.Node) {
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
		if right.Kind == document.List {
			wrongType = "true"
		}
		*value = document.Node{Text: wrongType}
		if found := problems(); len(found) != 1 {
			t.Errorf("%s in place of %.60s:\n%v", wrongType, render(&right), found)
		}
		// These may be valid, or wrong in several ways, but must be survived.
		for _, odd := range []string{"null", `""`, "0", "{}", "[]", "[null, {}]"} {
			*value = document.Node{Text: odd}
			_ = problems()
		}
		*value = right
	})
}

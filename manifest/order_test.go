package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestOrder(t *testing.T) {
	for name, c := range map[string]struct{ apps, groups, want string }{
		"main apps start together": {"a; b", "", "a 0 [] | b 0 []"},
		"after":                    {"a, after: [b]; b", "", "a 0 [b] | b 0 []"},
		"init apps and sidecars lead": {
			"web; logs, role: sidecar; setup, role: init", "", "web 2 [setup] | logs 0 [] | setup 1 [logs]",
		},
		"an init app pulls ahead what it needs": {
			"first, role: init; migrate, role: init, after: [db]; db, after: [disk]; disk; web", "",
			"first 0 [] | migrate 1 [db first] | db 1 [disk first] | disk 1 [first] | web 2 [migrate]",
		},
		"a tree starts depth first": {
			"a; b; c; d; e",
			"{name: root, members: [d, inner, a]}, {name: inner, members: [c, b]}, {name: other, members: [e]}",
			"a 0 [b] | b 0 [c] | c 0 [d] | d 0 [] | e 0 []",
		},
		"earlier members are pulled ahead too": {
			"migrate, role: init, after: [db]; cache; db; web", "{name: g, members: [cache, db, web]}",
			"migrate 0 [db] | cache 0 [] | db 0 [cache] | web 1 [db migrate]",
		},
	} {
		apps := "{command: [run], name: " + strings.ReplaceAll(c.apps, "; ", "}, {command: [run], name: ") + "}"
		pod := load(t, fmt.Sprintf("{apps: [%s], groups: [%s]}", apps, c.groups))
		order := pod.Order()
		var got []string
		for i, app := range pod.Apps {
			var follows []string
			for _, earlier := range order.Follows[i] {
				follows = append(follows, pod.Apps[earlier].Name)
			}
			got = append(got, fmt.Sprintf("%s %d %v", app.Name, order.Gate[i], follows))
		}
		if strings.Join(got, " | ") != c.want {
			t.Errorf("%s: each app's gate and what it follows:\ngot  %s\nwant %s", name, strings.Join(got, " | "),
				c.want)
		}
	}
}

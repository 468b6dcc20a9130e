package resolvconf

import "testing"

const file = `# by hand
search old.example
nameserver 192.0.2.1 # the first
options ndots:2
search a.example b.example
nameserver
nameserver 192.0.2.2
options edns0
`

func TestTheLastSearchLineWinsAndOptionsAddUp(t *testing.T) {
	const want = "search a.example b.example\nnameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:2 edns0\n"
	if got := string(Parse([]byte(file)).Text()); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestWithServersKeepsTheOtherLines(t *testing.T) {
	const want = `nameserver 127.0.0.53
# by hand
search old.example
options ndots:2
search a.example b.example
nameserver
options edns0
`
	if got := string(WithServers([]byte(file), []string{"127.0.0.53"})); got != want {
		t.Errorf("got\n%s", got)
	}
}

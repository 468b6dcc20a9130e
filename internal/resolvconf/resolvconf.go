// Package resolvconf reads and writes the resolver's file, resolv.conf.
package resolvconf

import "strings"

// A Config holds the settings that podinit has a use for.
type Config struct {
	Domain                   string
	Search, Servers, Options []string
}

// Parse reads a file as the C library does: the last search line wins, and options add up.
func Parse(text []byte) (c Config) {
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "domain":
			c.Domain = words[1]
		case "search":
			c.Search = words[1:]
		case "nameserver":
			c.Servers = append(c.Servers, words[1])
		case "options":
			c.Options = append(c.Options, words[1:]...)
		}
	}
	return c
}

// Text returns the file. It is never nil.
func (c Config) Text() []byte {
	text := appendLine([]byte{}, "domain", strings.Fields(c.Domain)...)
	text = appendLine(text, "search", c.Search...)
	for _, server := range c.Servers {
		text = appendLine(text, "nameserver", server)
	}
	return appendLine(text, "options", c.Options...)
}

// WithServers returns a file with its name servers replaced, and every other line as it is.
// It is never nil.
func WithServers(file []byte, servers []string) []byte {
	text := Config{Servers: servers}.Text()
	for line := range strings.Lines(string(file)) {
		if len(Parse([]byte(line)).Servers) == 0 {
			text = append(text, line...)
		}
	}
	return text
}

func appendLine(text []byte, keyword string, words ...string) []byte {
	if len(words) == 0 {
		return text
	}
	return append(text, keyword+" "+strings.Join(words, " ")+"\n"...)
}

package document

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

type settings struct {
	Name  string   `json:"name" also:"title"`
	On    *bool    `json:"on"`
	Count int      `json:"count"`
	Words []string `json:"words"`
}

// describe decodes settings, and gives them or their problems as text.
func describe(name, text string) string {
	var s settings
	d := NewDecoder(&Findings{File: name})
	d.Decode(ParseSettings(d.Findings, []byte(text), Limits{Noun: "file", Bytes: 1 << 20, Values: 100}), &s)
	if err := d.Err(); err != nil {
		return err.Error()
	}
	return fmt.Sprint(s.Name, " ", s.On != nil && *s.On, s.Count, s.Words)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = "café true 3 [a 1.10]"
	for name, text := range map[string]string{
		"s.yaml": "x-base: &base {count: 3}\n<<: *base\ntitle:\tcafé\non: yes\nwords:\n- a\n- 1.10\n",
		"s.json": "{\n\t\"name\": \"café\",\n\t\"on\": true,\n\t\"count\": 3.0,\n\t\"words\": [\"a\", 1.10]\n}\n",
	} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for form, saved := range map[string]string{
			"clean":           text,
			"BOM":             "\ufeff" + text,
			"CRLF":            crlf,
			"UTF-16LE":        inUTF16(crlf, binary.LittleEndian),
			"UTF-16BE":        inUTF16(text, binary.BigEndian),
			"no last newline": strings.TrimSpace(text),
		} {
			if got, piped := describe(name, saved), describe("stdin", saved); got != want || piped != want {
				t.Errorf("%s, %s: got %q, and from a pipe %q", name, form, got, piped)
			}
		}
	}
}

// YAML 1.2.2 has a 1.2 reader accept the directive (section 6.8.1), and a byte-order mark before each document (5.2).
func TestDirectivesAndJoinedFiles(t *testing.T) {
	for _, text := range []string{
		"%YAML 1.2\n---\na: 1\n...\n%YAML 1.2\n---\na: 2\n",
		"%YAML 1.1\r\n---\r\na: 1\r\n---\r\na: 2\r\n",
		"\ufeffa: 1\n---\n\ufeffa: 2\n",
		"\ufeff---\na: 1\n\ufeff---\n\ufeff# comment\na: 2\n",
		"\ufeff{\"a\": 1}\n\ufeff{\"a\": 2}\n",
	} {
		file, err := Parse("stdin", []byte(text), Limits{Bytes: 1 << 20, Values: 100})
		if err != nil {
			t.Fatalf("%q: %s", text, err.Message)
		}
		all := Node{Kind: List, Items: file.Documents}
		if got := all.AppendJSON(nil); string(got) != `[{"a":1},{"a":2}]` {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestAKeyMayRepeatItsValue(t *testing.T) {
	if got := describe("s.yaml", "words: [a]\non: y\nwords: ['a']"); got != " true 0 [a]" {
		t.Errorf("got %q", got)
	}
	if got := describe("s.yaml", "words: [a]\nwords: [a, b]"); got != "s.yaml:2:1: words: is already set on line 1" {
		t.Errorf("got %q", got)
	}
}

func TestJSONText(t *testing.T) {
	if text, err := JSONText([]byte(inUTF16(`{"a": "é"}`, binary.LittleEndian))); string(text) != `{"a": "é"}` {
		t.Errorf("got %q, %v", text, err)
	}
	_, err := JSONText([]byte("{\n\"a\": 1,}"))
	if err == nil || !strings.HasPrefix(err.Error(), "line 2, column 8: ") {
		t.Errorf("got %v", err)
	}
}

func TestMessagesNameTheCause(t *testing.T) {
	for _, c := range []struct{ name, text, position, cause string }{
		{"s.yaml", "name: caf\xe9", "1:10", "save the file as UTF-8"},
		{"s.yaml", "words:\n\t- a", "2:1", "indent with spaces, not tabs"},
		{"s.yaml", "```yaml\nname: a\n```", "1:1", "Markdown code block"},
		{"s.json", "```json\n{}\n```", "1:1", "Markdown code block"},
		{"s.json", `{"count": 1,}`, "1:13", "remove the comma"},
		{"s.json", `{"count": "1"}`, "1:11", "remove the quotes"},
		{"s.yaml", "cuont: 1", "1:1", "did you mean `count`?"},
		{"s.yaml", "name: a\ntitle: b", "2:1", "contradicts `name`"},
		{"s.yaml", "name: a\n---\nname: b", "3:1", "only one document"},
	} {
		got := describe(c.name, c.text)
		if !strings.HasPrefix(got, c.name+":"+c.position+": ") || !strings.Contains(got, c.cause) {
			t.Errorf("%q: got %q, want %q at %s", c.text, got, c.cause, c.position)
		}
	}
}

func TestAMovedValueKeepsItsPlace(t *testing.T) {
	file, err := Parse("a.yaml", []byte("outer:\n  list: [x, {key: 1}]"), Limits{Bytes: 1 << 20, Values: 100})
	if err != nil {
		t.Fatal(err.Message)
	}
	other := &Node{Kind: Map}
	other.Carry("moved", Root("a.yaml", file.Documents[0]).Field("outer").Field("list").Index(1))
	at := Root("b.yaml", other).Field("moved").Field("key")
	if got := fmt.Sprint(at.File(), at.Position(), at.Path()); got != "a.yaml{2 19}outer.list[1].key" {
		t.Errorf("got %s", got)
	}
}

func TestNearest(t *testing.T) {
	names := []string{"command", "workingDir", "ps"}
	for word, want := range map[string]string{
		"comand": "command", "working_dir": "workingDir", "workdir": "workingDir", "colour": "", "x": "", "": "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}

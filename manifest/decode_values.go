package manifest

import (
	"encoding/base64"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const maxInt = math.MaxInt32

// literal returns a scalar as it was written.
func (d *decoder) literal(at place) string {
	n := at.node
	switch {
	case n.kind == mapKind && n.bare && len(n.entries) == 1:
		d.unreadablef(at, `expected a string, got a map; text that contains ": " or starts with "{" needs quotes`)
	case n.kind == listKind || n.kind == mapKind:
		d.expect(at, stringKind, "a string")
	case n.kind == nullKind && n.text != "":
		d.unreadablef(at, `%s means no value; put it in quotes, or write "" for an empty string`, n.text)
	case n.kind == nullKind:
		d.unreadablef(at, `has no value; write "" for an empty string`)
	case strings.ContainsRune(n.text, 0):
		d.unreadablef(at, "contains a NUL byte")
	default:
		return n.text
	}
	return ""
}

// parsed reads a scalar with parse.
func parsed[T ~string](d *decoder, at place, parse func(string) (T, error)) T {
	value, err := parse(d.literal(at))
	if err != nil {
		d.unreadablef(at, "%v", err)
		return ""
	}
	return value
}

// boolean takes YAML 1.1's words too, as Kubernetes does.
func (d *decoder) boolean(at place) bool {
	word := strings.ToLower(at.node.text)
	value := word == "true" || word == "yes" || word == "on"
	switch {
	case !value && word != "false" && word != "no" && word != "off":
		d.unreadablef(at, "expected true or false, got %s", at.node.describe())
	case at.node.kind != boolKind && !at.node.bare:
		d.unreadablef(at, "expected true or false, got %s; remove the quotes", at.node.describe())
	default:
		return value
	}
	return false
}

func (d *decoder) number(at place, want string) (float64, bool) {
	if !d.expect(at, numberKind, want) {
		return 0, false
	}
	text := strings.ReplaceAll(at.node.text, "_", "")
	if hasLeadingZero(strings.TrimLeft(text, "+-")) {
		d.unreadablef(at, "%s could be octal or decimal; remove the leading zero", text)
		return 0, false
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return float64(whole), true
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		d.unreadablef(at, "expected %s, got %s", want, text)
		return 0, false
	}
	return value, true
}

func hasLeadingZero(text string) bool {
	return len(text) > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9'
}

func (d *decoder) integer(at place, least, most int64) int64 {
	value, ok := d.number(at, "a whole number")
	switch {
	case !ok:
	case value != math.Trunc(value):
		d.unreadablef(at, "expected a whole number, got %s", at.node.text)
	case value < 0 && least == 0:
		d.unreadablef(at, "must not be negative")
	case value < float64(least) || value > float64(most):
		d.unreadablef(at, "%s is out of range; it must be from %d to %d", at.node.text, least, most)
	default:
		return int64(value)
	}
	return max(least, 0)
}

func (s *Seconds) decode(d *decoder, at place) {
	if span, err := time.ParseDuration(at.node.text); at.node.kind == stringKind && err == nil && span > 0 {
		d.unreadablef(
			at,
			"expected a number of seconds, got %s; write %s",
			at.node.describe(),
			strconv.FormatFloat(span.Seconds(), 'f', -1, 64),
		)
		return
	}
	switch value, _ := d.number(at, "a number of seconds such as 30 or 0.5"); {
	case value < 0:
		d.unreadablef(at, "must not be negative")
	case value > maxSeconds:
		d.unreadablef(at, "must be at most %.0f", maxSeconds)
	case value > 0 && Seconds(value).Duration() == 0:
		d.unreadablef(at, "is less than a nanosecond")
	case value > 0:
		*s = Seconds(value)
	}
}

// Ids stop at 2^31-1, as in Kubernetes: larger ones wrap in 32-bit code.
func (id *ID) decode(d *decoder, at place) {
	if at.node.kind == stringKind && strings.ContainsFunc(at.node.text, unicode.IsLetter) {
		d.unreadablef(at, "expected a numeric id such as 1000, got %s; names are not looked up", at.node.describe())
		return
	}
	*id = ID(d.integer(at, 0, maxInt))
}

func (l *Literal) decode(d *decoder, at place)    { *l = Literal(d.literal(at)) }
func (s *Signal) decode(d *decoder, at place)     { *s = parsed(d, at, ParseSignal) }
func (c *Capability) decode(d *decoder, at place) { *c = parsed(d, at, parseCapability) }

func (p *PortRef) decode(d *decoder, at place) {
	if at.node.kind == numberKind {
		*p = PortRef(strconv.FormatInt(d.integer(at, 1, maxPort), 10))
	} else {
		*p = PortRef(d.literal(at))
	}
}

func (q *Quantity) decode(d *decoder, at place) {
	*q = parsed(d, at, func(text string) (Quantity, error) {
		_, err := Quantity(text).scaled(0)
		return Quantity(text), err
	})
}

// A mode is octal as a string or with a leading zero. Any other number is
// decimal and at most 511, as in Kubernetes, which catches 755 written for 0755.
func (m *FileMode) decode(d *decoder, at place) {
	text := d.literal(at)
	octalErr := m.UnmarshalText([]byte(text))
	decimal, decimalErr := strconv.ParseUint(text, 10, 9)
	switch isDecimal := at.node.kind == numberKind && !strings.HasPrefix(text, "0"); {
	case isDecimal && decimalErr == nil:
		*m = FileMode(decimal)
	case octalErr != nil:
		d.unreadablef(at, `expected a file mode such as "0755", got %s`, at.node.describe())
	case isDecimal:
		d.unreadablef(at, `%s could be octal or decimal; write the mode in octal and in quotes, such as "0755"`, text)
	}
}

func (v *RlimitValue) decode(d *decoder, at place) {
	switch {
	case at.node.text == "unlimited" || at.node.text == "-1":
		*v = Unlimited
	case d.expect(at, numberKind, `a whole number or "unlimited"`):
		*v = RlimitValue(d.integer(at, 0, 1<<53-1))
	}
}

func (r *Rlimit) decode(d *decoder, at place) {
	if at.node.kind != mapKind {
		r.Hard.decode(d, at)
		r.Soft = r.Hard
		return
	}
	d.fields(at, reflect.ValueOf(r).Elem())
	for _, name := range []string{"soft", "hard"} {
		if !at.field(name).written() {
			d.errorf(at.field(name), "is required; or write one number for both limits")
		}
		if !at.field(name).written() || d.doubtful(at, name) {
			*r = Rlimit{}
		}
	}
}

func (e *Env) decode(d *decoder, at place) {
	if at.node.kind != mapKind {
		if d.expect(at, listKind, "a map, or a list of {name, value}") {
			d.list(at, reflect.ValueOf(e).Elem())
		}
		return
	}
	for _, variable := range d.entries(at) {
		d.checkVariableName(keyPlace(at, variable), variable.key)
		*e = append(*e, EnvVar{Name: variable.key, Value: Literal(d.literal(at.enter(variable)))})
	}
}

func (v *EnvVar) decode(d *decoder, at place) {
	if name, value, found := strings.Cut(at.node.text, "="); found {
		d.unreadablef(
			at,
			"expected a map, got %s; write {\"name\": %q, \"value\": %q}, or `env` as a map",
			at.node.describe(),
			name,
			value,
		)
		return
	}
	d.fields(at, reflect.ValueOf(v).Elem())
	d.checkVariableName(at.field("name"), v.Name)
}

func (d *decoder) checkVariableName(at place, name string) {
	if name == "" {
		d.errorf(at, "a variable needs a name")
	} else if strings.ContainsAny(name, "=\x00") {
		d.errorf(at, `a variable's name cannot contain "=" or a NUL byte`)
	}
}

// content reads a file's text, or its bytes as {base64: ...}. It may be a
// secret, so no message repeats it.
func (d *decoder) content(at place) []byte {
	at.node.visit(func(n *node) { n.secret = true })
	if at.node.kind != mapKind {
		return []byte(d.literal(at))
	}
	var binary struct {
		Base64 *string `json:"base64"`
	}
	decodeInto(d, at, &binary)
	if binary.Base64 == nil {
		d.errorf(at.field("base64"), "is required")
		return nil
	}
	return d.base64(at.field("base64"))
}

func (d *decoder) base64(at place) []byte {
	content, err := base64.StdEncoding.DecodeString(d.literal(at))
	if err != nil {
		d.unreadablef(at, "is not base64: %v", err)
	}
	return content
}

func (f *File) decode(d *decoder, at place) {
	f.Mode, f.at = defaultFileMode, at
	d.fields(at, reflect.ValueOf(f).Elem())
}

func (a *App) decode(d *decoder, at place) {
	a.at = at
	d.fields(at, reflect.ValueOf(a).Elem())
}

func (g *Group) decode(d *decoder, at place) {
	g.at = at
	d.fields(at, reflect.ValueOf(g).Elem())
}

func (m *Members) decode(d *decoder, at place) {
	if !d.expect(at, listKind, "a list of names, apps and groups") {
		return
	}
	for i, item := range at.node.items {
		switch {
		case item.kind != mapKind:
			*m = append(*m, d.literal(at.index(i)))
		case d.looksLikeGroup(item):
			group := new(Group)
			d.inlineGroups = append(d.inlineGroups, group)
			group.decode(d, at.index(i))
			*m = append(*m, group.Name)
		default:
			app := new(App)
			d.inlineApps = append(d.inlineApps, app)
			app.decode(d, at.index(i))
			*m = append(*m, app.Name)
		}
	}
}

// looksLikeGroup tells a group written in place from an app, even when its
// `members` is misspelt.
func (d *decoder) looksLikeGroup(n *node) bool {
	groupOnly := func(e entry) bool {
		return (d.hasField(reflect.TypeFor[Group](), e.key) && !d.hasField(reflect.TypeFor[App](), e.key)) ||
			otherToolsName(e.key) == "members" || nearest(e.key, []string{"members"}) != ""
	}
	return n.lookup("members") != nil || (n.lookup("command") == nil && slices.ContainsFunc(n.entries, groupOnly))
}

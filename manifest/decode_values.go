package manifest

import (
	"math"
	"reflect"
	"strconv"
	"strings"
)

const maxInt = math.MaxInt32

// literal returns a scalar as it was written.
func (d *decoder) literal(at place) string {
	n := at.node
	switch {
	case n.kind == mapKind && len(n.entries) == 1:
		d.unreadablef(at, "expected a string, got a map; text that contains \": \" needs quotes")
	case n.kind == listKind || n.kind == mapKind:
		d.expect(at, stringKind, "a string")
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
	if at.node.kind == boolKind || at.node.bare {
		switch strings.ToLower(at.node.text) {
		case "true", "yes", "on":
			return true
		case "false", "no", "off":
			return false
		}
	}
	d.unreadablef(at, "expected true or false, got %s", at.node.describe())
	return false
}

func (d *decoder) number(at place, want string) (float64, bool) {
	if !d.expect(at, numberKind, want) {
		return 0, false
	}
	text := strings.ReplaceAll(at.node.text, "_", "")
	if hasLeadingZero(text) {
		d.unreadablef(at, "%s could be octal or decimal; remove the leading zero", text)
		return 0, false
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return float64(whole), true
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		d.unreadablef(at, "expected %s, got %s", want, text)
	}
	return value, err == nil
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
	return least
}

func (s *Seconds) decode(d *decoder, at place) {
	switch value, _ := d.number(at, "a number of seconds such as 30 or 0.5"); {
	case value < 0:
		d.unreadablef(at, "must not be negative")
	case value > maxSeconds:
		d.unreadablef(at, "must be at most %.0f", maxSeconds)
	default:
		*s = Seconds(value)
	}
}

// Ids stop at 2^31-1, as in Kubernetes: larger ones wrap in 32-bit code.
func (id *ID) decode(d *decoder, at place) { *id = ID(d.integer(at, 0, maxInt)) }

func (l *Literal) decode(d *decoder, at place)    { *l = Literal(d.literal(at)) }
func (p *PortRef) decode(d *decoder, at place)    { *p = PortRef(d.literal(at)) }
func (s *Signal) decode(d *decoder, at place)     { *s = parsed(d, at, parseSignal) }
func (c *Capability) decode(d *decoder, at place) { *c = parsed(d, at, parseCapability) }

func (q *Quantity) decode(d *decoder, at place) {
	*q = parsed(d, at, func(text string) (Quantity, error) {
		_, err := Quantity(text).scaled(1)
		return Quantity(text), err
	})
}

// A mode is octal as a string or with a leading zero, else decimal, as in Kubernetes.
func (m *FileMode) decode(d *decoder, at place) {
	text, base := d.literal(at), 0
	if at.node.kind == stringKind {
		text, base = strings.TrimPrefix(text, "0o"), 8
	}
	mode, err := strconv.ParseUint(text, base, 12)
	if err != nil {
		d.unreadablef(at, `expected a file mode such as "0755", got %s`, at.node.describe())
	}
	*m = FileMode(mode)
}

func (v *RlimitValue) decode(d *decoder, at place) {
	if at.node.kind == stringKind && at.node.text == "unlimited" {
		*v = Unlimited
		return
	}
	*v = RlimitValue(d.integer(at, int64(Unlimited), 1<<53))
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
		*e = append(*e, EnvVar{Name: variable.key, Value: Literal(d.literal(at.enter(variable)))})
	}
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
		case item.lookup("members") != nil || item.lookup("strategy") != nil:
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

package manifest

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"podinit/internal/document"
)

func (s *Seconds) decode(d *Compiler, at document.Place) {
	if span, err := time.ParseDuration(at.Node.Text); at.Node.Kind == document.String && err == nil && span > 0 {
		d.Unreadablef(at, "expected a number of seconds, got %s; write %s", at.Node.Describe(),
			strconv.FormatFloat(span.Seconds(), 'f', -1, 64))
		return
	}
	switch value, _ := d.Number(at, "a number of seconds such as 30 or 0.5"); {
	case value < 0:
		d.Unreadablef(at, "must not be negative")
	case value > MaxSeconds && d.Dialect == Kubernetes:
		// Kubernetes itself writes 2147483647 for "never", and 31 years does as well.
		*s = MaxSeconds
	case value > MaxSeconds:
		d.Unreadablef(at, "must be at most %.0f", MaxSeconds)
	case value > 0 && Seconds(value).Duration() == 0:
		d.Unreadablef(at, "is less than a nanosecond")
	case value > 0:
		*s = Seconds(value)
	}
}

// decode reads an id up to 2^31-1, as in Kubernetes: larger ones wrap in 32-bit code.
func (id *ID) decode(d *Compiler, at document.Place) {
	if at.Node.Kind == document.String && strings.ContainsFunc(at.Node.Text, unicode.IsLetter) {
		d.Unreadablef(at, "expected a numeric id such as 1000, got %s; names are not looked up", at.Node.Describe())
		return
	}
	*id = ID(d.Integer(at, 0, document.MaxInt))
}

func (l *Literal) decode(d *Compiler, at document.Place) { *l = Literal(d.Literal(at)) }

func (s *Signal) decode(d *Compiler, at document.Place) {
	signal, err := ParseSignal(d.Literal(at))
	d.Check(at, err)
	*s = signal
}

func (c *Capability) decode(d *Compiler, at document.Place) {
	capability, err := ParseCapability(d.Literal(at))
	d.Check(at, err)
	*c = capability
}

func (p *PortRef) decode(d *Compiler, at document.Place) {
	if at.Node.Kind == document.Number {
		*p = PortRef(strconv.FormatInt(d.Integer(at, 1, MaxPort), 10))
	} else {
		*p = PortRef(d.Literal(at))
	}
}

func (q *Quantity) decode(d *Compiler, at document.Place) {
	written := Quantity(d.Literal(at))
	_, err := written.scaled(0)
	d.Check(at, err)
	if err == nil {
		*q = written
	}
}

// decode reads a mode, which is octal as a string or with a leading zero. Any other number is decimal and at most 511,
// as in Kubernetes, which catches 755 written for 0755. meansOctal catches 400.
func (m *FileMode) decode(d *Compiler, at document.Place) {
	text := d.Literal(at)
	octalErr := m.UnmarshalText([]byte(text))
	number, decimalErr := strconv.ParseUint(text, 10, 9)
	octal, decimal := *m, FileMode(number)
	switch mayBeDecimal := decimalErr == nil && !strings.HasPrefix(text, "0"); {
	case at.Node.Kind != document.Number || strings.HasPrefix(text, "0"):
		if octalErr != nil {
			d.Unreadablef(at, `expected a file mode such as "0755", got %s`, at.Node.Describe())
		} else if mayBeDecimal && !meansOctal(decimal, octal) && decimal != octal {
			d.Warnf(at, "is octal, since it is in quotes; for the mode %04o, remove them", decimal)
		}
	case mayBeDecimal && (octalErr != nil || !meansOctal(decimal, octal)):
		*m = decimal
	case mayBeDecimal && d.Dialect == Kubernetes:
		*m = decimal
		d.Warnf(at, "%s is decimal, as on a cluster, and gives the mode %04o; for %04o write a leading zero, or %d",
			text, decimal, octal, octal)
	case octalErr != nil:
		d.Unreadablef(at, `expected a file mode such as "0755", got %s`, at.Node.Describe())
	default:
		d.Unreadablef(at, `%s could be octal or decimal; write the mode in octal and in quotes, such as "0755"`, text)
	}
}

func (v *RlimitValue) decode(d *Compiler, at document.Place) {
	switch {
	case at.Node.Text == "unlimited" || at.Node.Text == "-1":
		*v = Unlimited
	case d.Expect(at, document.Number, `a whole number or "unlimited"`):
		*v = RlimitValue(d.Integer(at, 0, 1<<53-1))
	}
}

func (r *Rlimit) decode(d *Compiler, at document.Place) {
	if at.Node.Kind != document.Map {
		r.Hard.decode(d, at)
		r.Soft = r.Hard
		return
	}
	d.Fields(at, reflect.ValueOf(r).Elem())
	for _, name := range []string{"soft", "hard"} {
		if !at.Field(name).Written() {
			d.Errorf(at.Field(name), "is required; or write one number for both limits")
		}
		if !at.Field(name).Written() || d.Doubtful(at, name) {
			*r = Rlimit{}
		}
	}
}

func (e *Env) decode(d *Compiler, at document.Place) {
	if at.Node.Kind != document.Map {
		if d.Expect(at, document.List, "a map, or a list of {name, value}") {
			d.List(at, reflect.ValueOf(e).Elem())
		}
		return
	}
	for _, variable := range d.Entries(at) {
		d.CheckVariableName(document.KeyPlace(at, variable), variable.Key)
		v := EnvVar{Name: variable.Key}
		if value := at.Enter(variable); value.Node.Has("default", "value") {
			d.Fields(value, reflect.ValueOf(&v).Elem())
			v.checkDefault(d, value)
			if v.Name != variable.Key {
				d.Errorf(value.Field("name"), "is already given by the key; remove it")
			}
		} else {
			v.Value = Literal(d.Literal(value))
		}
		*e = append(*e, v)
	}
}

func (v *EnvVar) decode(d *Compiler, at document.Place) {
	if name, value, found := strings.Cut(at.Node.Text, "="); found {
		d.Unreadablef(at, "expected a map, got %s; write {\"name\": %q, \"value\": %q}, or `env` as a map",
			at.Node.Describe(), name, value)
		return
	}
	d.Fields(at, reflect.ValueOf(v).Elem())
	d.CheckVariableName(at.Field("name"), v.Name)
	v.checkDefault(d, at)
}

func (v *EnvVar) checkDefault(d *Compiler, at document.Place) {
	if v.Default != nil && v.Value != "" {
		d.Errorf(at.Field("default"), "cannot be used with `value`; keep one")
	}
}

// CheckVariableName demands a name that an environment can hold.
func (d *Compiler) CheckVariableName(at document.Place, name string) {
	if name == "" {
		d.Errorf(at, "a variable needs a name")
	} else if strings.ContainsAny(name, "=\x00") {
		d.Errorf(at, `a variable's name cannot contain "=" or a NUL byte`)
	}
}

// content reads a file's text, or its bytes as {base64: ...}. It may be a
// secret, so no message repeats it.
func (d *Compiler) content(at document.Place) []byte {
	at.Node.Visit(func(n *document.Node) { n.Secret = true })
	if at.Node.Kind != document.Map {
		return []byte(d.Literal(at))
	}
	var binary struct {
		Base64 *string `json:"base64"`
	}
	d.Decode(at, &binary)
	if binary.Base64 == nil {
		d.Errorf(at.Field("base64"), "is required")
		return nil
	}
	return d.Base64(at.Field("base64"))
}

func (f *File) decode(d *Compiler, at document.Place) {
	f.Mode, f.at = DefaultFileMode, at
	d.Fields(at, reflect.ValueOf(f).Elem())
}

func (a *App) decode(d *Compiler, at document.Place) {
	a.at = at
	d.fillIn(a)
	d.Fields(at, reflect.ValueOf(a).Elem())
}

func (g *Group) decode(d *Compiler, at document.Place) {
	g.at = at
	d.Fields(at, reflect.ValueOf(g).Elem())
}

func (m *Members) decode(d *Compiler, at document.Place) {
	if !d.Expect(at, document.List, "a list of names, apps and groups") {
		return
	}
	for i, item := range at.Node.Items {
		switch {
		case item.Kind != document.Map:
			*m = append(*m, d.Literal(at.Index(i)))
		case d.looksLikeGroup(item):
			group := new(Group)
			d.inlineGroups = append(d.inlineGroups, group)
			group.decode(d, at.Index(i))
			*m = append(*m, group.Name)
		default:
			app := new(App)
			d.inlineApps = append(d.inlineApps, app)
			app.decode(d, at.Index(i))
			*m = append(*m, app.Name)
		}
	}
}

// looksLikeGroup tells a group written in place from an app, even when its
// `members` is misspelt.
func (d *Compiler) looksLikeGroup(n *document.Node) bool {
	groupOnly := func(e document.Entry) bool {
		return (d.HasField(reflect.TypeFor[Group](), e.Key) && !d.HasField(reflect.TypeFor[App](), e.Key)) ||
			otherToolsName(e.Key) == "members" || document.Nearest(e.Key, []string{"members"}) != ""
	}
	return n.Lookup("members") != nil || (n.Lookup("command") == nil && slices.ContainsFunc(n.Entries, groupOnly))
}

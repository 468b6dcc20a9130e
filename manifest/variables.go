package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// This file gives an app the variables that are set outside its manifest, and fills them into the fields that must be
// known when the pod is loaded. Commands and `env` are expanded at each start instead: see expand.go.

// A NeededVariable is one that a manifest takes from outside itself.
type NeededVariable struct {
	Name string `json:"name"`
	// Default is nil if the variable has to be set.
	Default *string  `json:"default,omitempty"`
	Apps    []string `json:"apps"`
}

// NeededVariables lists the variables that the pod takes from its environment or from -e, by name.
func (p *Pod) NeededVariables() []NeededVariable { return p.needed }

// UseVariables has the apps that are decoded from now on see the options' variables.
func (d *Compiler) UseVariables(opts Options) { d.variables = opts }

// eachReference visits each $(NAME) in text.
func eachReference(text string, visit func(name string)) {
	if !strings.Contains(text, "$(") {
		return
	}
	ExpandWith(text, func(name string) (string, bool) {
		visit(name)
		return "", true
	})
}

// eachOpenReference visits each $(NAME) in the app's variables, and then in the words, that `env` has not set by then.
func (a *App) eachOpenReference(words []string, visit func(name string)) {
	declared := make(map[string]bool, len(a.Env))
	visitIfOpen := func(name string) {
		if !declared[name] {
			visit(name)
		}
	}
	for _, v := range a.Env {
		eachReference(v.text(), visitIfOpen)
		declared[v.Name] = true
	}
	for _, word := range words {
		eachReference(word, visitIfOpen)
	}
}

// inherit keeps a variable of podinit's environment with the app, if it is set.
func (a *App) inherit(opts *Options, name string) {
	if opts.Environment == nil {
		return
	}
	if value, set := opts.Environment(name); set {
		if a.Inherited == nil {
			a.Inherited = map[string]string{}
		}
		a.Inherited[name] = value
	}
}

// inheritReferences inherits what the app's variables and the words refer to.
func (a *App) inheritReferences(opts *Options, words []string) {
	a.eachOpenReference(words, func(name string) { a.inherit(opts, name) })
}

// inheritDefaults inherits each variable for which the app has a `default`.
func (a *App) inheritDefaults(opts *Options) {
	for _, v := range a.Env {
		if v.Default != nil {
			a.inherit(opts, v.Name)
		}
	}
}

// isConventionalName tells $(PORT) from a shell's $(hostname). It is false for the variables that podinit sets.
func isConventionalName(name string) bool {
	const capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return strings.IndexAny(name, capitals) == 0 && strings.Trim(name, capitals+"0123456789") == "" &&
		!slices.Contains([]string{IndexVariable, ExitCodeVariable, ExitReasonVariable, ExitSignalVariable, EventVariable}, name)
}

// noteNeeds records the variables that the app takes from outside.
func (p *Pod) noteNeeds(a *App) {
	need := func(name string, fallback *string) {
		i, found := slices.BinarySearchFunc(p.needed, name, func(n NeededVariable, name string) int {
			return strings.Compare(n.Name, name)
		})
		if !found {
			p.needed = slices.Insert(p.needed, i, NeededVariable{Name: name, Default: fallback})
		}
		n := &p.needed[i]
		if fallback == nil {
			n.Default = nil
		}
		if len(n.Apps) == 0 || n.Apps[len(n.Apps)-1] != a.Name {
			n.Apps = append(n.Apps, a.Name)
		}
	}
	for _, v := range a.Redacted().Env {
		if v.Default != nil {
			need(v.Name, new(string(*v.Default)))
		}
	}
	a.eachOpenReference(slices.Concat(a.expandedWords(), p.handlerWords(a)), func(name string) {
		if isConventionalName(name) && len(a.EnvFile)+len(p.EnvFile) == 0 {
			need(name, nil)
		}
	})
	a.eachOpenReference(a.filledIn, func(name string) {
		if slices.Contains(a.filledIn, "$("+name+")") {
			need(name, nil)
		}
	})
}

// warnOfUnsetVariables names each $(NAME) that will stay as it is written.
func (v *validator) warnOfUnsetVariables(a *App) {
	var warned []string
	a.eachOpenReference(slices.Concat(a.expandedWords(), v.pod.handlerWords(a)), func(name string) {
		_, inherited := a.Inherited[name]
		if inherited || len(a.EnvFile) > 0 || !isConventionalName(name) || slices.Contains(warned, name) ||
			len(v.Warnings) >= document.MaxProblems {
			return
		}
		warned = append(warned, name)
		v.Warnf(a.at, "%s is not set, so $(%[1]s) stays as it is written; set it with -e, or give it a `default` in `env`",
			name)
	})
}

// A filledField is one that is not text, or is needed early, and that may be written with $(NAME).
type filledField struct {
	// path leads to it from the app. "*" stands for any key or item.
	path string
	// sample stands in for a value that `validate` cannot know.
	sample string
	// convert turns the expanded text into the value, or says what was expected.
	convert func(text string) (kind document.Kind, value, expected string)
}

var filledFields = [...]filledField{
	{"enabled", "true", toBoolean},
	{"replicas", "1", toCount},
	{"schedule", "@daily", toText},
	{"timeZone", "UTC", toText},
	{"umask", "022", toText},
	{"ports * containerPort", "1", toCount},
	{"* httpGet port", "1", toText},
	{"* tcpSocket port", "1", toText},
	{"* grpc port", "1", toText},
	{"lifecycle * httpGet port", "1", toText},
}

func toText(text string) (kind document.Kind, value, expected string) {
	return document.String, text, ""
}

func toBoolean(text string) (kind document.Kind, value, expected string) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return document.Bool, "true", ""
	case "false", "no", "off", "0", "":
		return document.Bool, "false", ""
	default:
		return document.Null, "", "a boolean; use true or false, yes or no, on or off, or 1 or 0"
	}
}

func toCount(text string) (kind document.Kind, value, expected string) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return document.Null, "", "a whole number"
	}
	return document.Number, strconv.FormatUint(count, 10), ""
}

// eachAt visits the values that the steps lead to.
func eachAt(at document.Place, steps []string, visit func(document.Place)) {
	switch {
	case !at.Written():
	case len(steps) == 0:
		visit(at)
	case steps[0] == "*":
		for i := range len(at.Node.Items) + len(at.Node.Entries) {
			eachAt(at.Index(i), steps[1:], visit)
		}
	default:
		eachAt(at.Field(steps[0]), steps[1:], visit)
	}
}

// fillIn expands the filledFields of an app that is about to be decoded.
func (d *Compiler) fillIn(a *App) {
	hasReference := false
	a.at.Node.Visit(func(n *document.Node) { hasReference = hasReference || strings.Contains(n.Text, "$(") })
	if !hasReference {
		return
	}
	// What is wrong with `env` is reported when the app is decoded.
	early := &App{}
	NewCompiler(&document.Findings{}).Decode(a.at.Field("env"), &early.Env)
	early.Env = early.Env.with(d.variables.Env)
	for _, field := range filledFields {
		eachAt(a.at, strings.Fields(field.path), func(at document.Place) {
			if at.Node.Kind == document.String && strings.Contains(at.Node.Text, "$(") {
				eachReference(at.Node.Text, func(name string) { a.filledIn = append(a.filledIn, "$("+name+")") })
				d.fillInField(at, field, early)
			}
		})
	}
}

// fillInField replaces the value at a place by what it expands to among the app's variables.
func (d *Compiler) fillInField(at document.Place, field filledField, a *App) {
	written := at.Node.Text
	a.inheritReferences(&d.variables, []string{written})
	a.inheritDefaults(&d.variables)
	text := strings.TrimSpace(a.Expand([]string{written})[0])
	unset := ""
	eachReference(text, func(name string) { unset = name })
	kind, value, expected := field.convert(text)
	shown := fmt.Sprintf("%.40q", text)
	if slices.ContainsFunc(a.Env, func(v EnvVar) bool { return v.Secret && strings.Contains(written, v.Name) }) {
		shown = "a secret"
	}
	switch {
	case unset == IndexVariable:
		d.Errorf(at, "is the same for every replica, so it cannot use $(%s); an `exec` probe or hook can", unset)
	case unset != "" && !d.variables.Validating:
		d.Errorf(at, "needs the variable %s; set it with -e, or give it a `default` in the app's `env`", unset)
	case unset != "":
	case expected != "":
		d.Errorf(at, "%s is %s, which is not %s", written, shown, expected)
	default:
		at.Node.Kind, at.Node.Text = kind, value
		return
	}
	at.Node.Kind, at.Node.Text, _ = field.convert(field.sample)
}

// gatherVariables gives each app the pod's `envFile` and what it inherits from podinit's environment. A format that
// other tools read too keeps its own meaning of $(NAME).
func (p *Pod) gatherVariables(opts *Options) {
	for _, a := range p.Apps {
		if p.Dialect == Native && opts.Validating {
			p.noteNeeds(a)
		}
		if p.Dialect == Native {
			a.inheritReferences(opts, slices.Concat(a.expandedWords(), p.handlerWords(a)))
		}
		a.inheritDefaults(opts)
		a.EnvFile = slices.Concat(p.EnvFile, a.EnvFile)
	}
	p.sharedEnvFiles, p.EnvFile = p.EnvFile, nil
}

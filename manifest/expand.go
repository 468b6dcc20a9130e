package manifest

import (
	"slices"
	"strings"

	"podinit/internal/document"
)

// maxStringBytes is the kernel's limit on one argument or variable
// (MAX_ARG_STRLEN, less the NUL). Expansion stops just past it, so variables
// that double one another cannot exhaust memory.
const maxStringBytes = 128<<10 - 1

// Expand replaces $(NAME) in one pass, as Kubernetes does: $$ gives $, and an
// unknown or unclosed reference stays as written.
func Expand(text string, variables map[string]string) string {
	return ExpandWith(text, func(name string) (string, bool) {
		value, known := variables[name]
		return value, known
	})
}

// ExpandWith is Expand with a function to look the variables up.
func ExpandWith(text string, lookup func(name string) (string, bool)) string {
	var out strings.Builder
	closable := true
	for out.Len() <= maxStringBytes {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			break
		}
		if closable && strings.HasPrefix(after, "(") {
			var name, rest string
			name, rest, closable = strings.Cut(after[1:], ")")
			if closable {
				value, known := lookup(name)
				if !known {
					value = "$(" + name + ")"
				}
				out.WriteString(value)
				text = rest
				continue
			}
		}
		out.WriteByte('$')
		text = strings.TrimPrefix(after, "$")
	}
	return out.String()
}

// maxEnvironBytes bounds an app's expanded arguments and, apart, its variables.
const maxEnvironBytes = 2 << 20

// maxPodExpansion bounds the work of expanding, which aliases and variables that
// are set again would multiply.
const maxPodExpansion = 64 << 20

// admitExpansion reports whether a pod's commands and variables stay within bounds once expanded.
func admitExpansion(f *document.Findings, p *Pod) bool {
	left := maxPodExpansion
	for _, a := range p.Apps {
		values := make(map[string]string, len(a.Env))
		spend := func(text string) (expanded string) {
			if left >= 0 {
				expanded = Expand(text, values)
			}
			left -= len(expanded)
			return expanded
		}
		for _, v := range a.Env {
			values[v.Name] = spend(v.text())
		}
		for _, word := range a.expandedWords() {
			spend(word)
		}
		if left < 0 {
			f.Errorf(a.at, "the pod's commands and variables come to more than %d MiB once expanded",
				maxPodExpansion>>20)
			return false
		}
	}
	return true
}

// expandedWords are those of the app's command, probes and hooks.
func (a *App) expandedWords() []string {
	words := slices.Concat(a.Command, a.Args)
	for kind := range Liveness + 1 {
		if probe := a.Probe(kind); probe != nil && probe.Exec != nil {
			words = append(words, probe.Exec.Command...)
		}
	}
	for kind := range PostStop + 1 {
		if hook := a.Hook(kind); hook != nil && hook.Exec != nil {
			words = append(words, hook.Exec.Command...)
		}
	}
	return words
}

// expandAmong expands text with the given variables, and then with those that the app has inherited.
func (a *App) expandAmong(text string, values map[string]string) string {
	return ExpandWith(text, func(name string) (string, bool) {
		value, known := values[name]
		if !known {
			value, known = a.Inherited[name]
		}
		return value, known
	})
}

// Variables expands each value against those before it. The last of a name wins.
func (a *App) Variables() (names []string, values map[string]string) {
	values = make(map[string]string, len(a.Env))
	total := 0
	for _, v := range a.Env {
		if _, seen := values[v.Name]; !seen {
			names = append(names, v.Name)
		}
		total -= len(values[v.Name])
		if inherited, set := a.Inherited[v.Name]; set && v.Default != nil {
			values[v.Name] = inherited
		} else {
			values[v.Name] = a.expandAmong(v.text(), values)
		}
		total += len(values[v.Name])
		if total > maxEnvironBytes {
			break
		}
	}
	return names, values
}

// Environ returns the image's variables and then the app's own, expanded, as
// NAME=value. No name stands twice.
func (a *App) Environ() []string {
	names, values := a.Variables()
	if a.Resolved != nil {
		var inherited []string
		for _, pair := range slices.Backward(a.Resolved.Env) {
			name, value, found := strings.Cut(pair, "=")
			if _, replaced := values[name]; found && name != "" && !replaced {
				inherited, values[name] = append(inherited, name), value
			}
		}
		slices.Reverse(inherited)
		names = append(inherited, names...)
	}
	for i, name := range names {
		names[i] = name + "=" + values[name]
	}
	return names
}

// Argv returns the app's command and arguments, expanded. Without a command,
// the image's entrypoint comes first; without either, its default arguments follow.
func (a *App) Argv() []string {
	own := a.Expand(slices.Concat(a.Command, a.Args))
	if a.Resolved == nil || len(a.Command) > 0 {
		return own
	}
	entrypoint := a.Resolved.Entrypoint
	// `ENTRYPOINT [""]` is how a Dockerfile clears the one that it inherits.
	if len(entrypoint) == 1 && entrypoint[0] == "" {
		entrypoint = nil
	}
	if len(a.Args) == 0 {
		return slices.Concat(entrypoint, a.Resolved.Cmd)
	}
	return slices.Concat(entrypoint, own)
}

// Verbatim returns the text that expands to the given one.
func Verbatim(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Expand replaces $(NAME) in words with the app's variables.
func (a *App) Expand(words []string) []string {
	_, values := a.Variables()
	expanded := make([]string, 0, len(words))
	total := 0
	for _, word := range words {
		word = a.expandAmong(word, values)
		expanded = append(expanded, word)
		total += len(word)
		if total > maxEnvironBytes {
			break
		}
	}
	return expanded
}

package reference

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest/compose/project"
)

// compose-go gives its errors and warnings only as text. This file reads the text for what it is about, and looks
// that up in the files. A message that it does not know is placed by the words that it quotes.

var (
	envFileLine   = regexp.MustCompile(`(?s)failed to read (.+?): (?:line (\d+): )?(.*)`)
	missingFile   = regexp.MustCompile(`(env|label) file (.+) not found|couldn't find (env) file: (.+)`)
	interpolation = regexp.MustCompile(`(?s)^(?:error while interpolating|invalid interpolation format for) (.+?)(?:: |\.\n)(.*)`)
	required      = regexp.MustCompile(`required variable (\w+) is missing a value`)
	cycle         = regexp.MustCompile(`dependency cycle detected: (\S+) -> (\S+)`)
	fieldPath     = regexp.MustCompile(`\b(?:services|networks|volumes|secrets|configs|include|jobs|models)(?:[.\[][^\s:']+| must)`)
	serviceName   = regexp.MustCompile(`service "?([\w.-]+)"?`)
	noise         = regexp.MustCompile(`^validating .+?: |: invalid compose project$|^decoding failed due to.*\n+`)
	unsetVariable = regexp.MustCompile(`^The "(.+)" variable is not set`)
)

// explainError places each of the errors that err joins.
func (w *writtenFiles) explainError(err error) (problems document.Problems) {
	if own, isOwn := errors.AsType[document.Problems](err); isOwn {
		return own
	}
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		for _, each := range joined.Unwrap() {
			problems = append(problems, w.explainError(each)...)
		}
		return problems
	}
	message := strings.Replace(noise.ReplaceAllString(err.Error(), ""), "must be a array", "must be a list", 1)
	return document.Problems{w.explain(message)}
}

func (w *writtenFiles) explain(message string) document.Problem {
	if m := missingFile.FindStringSubmatch(message); m != nil {
		return w.explainMissingFile(m[1]+m[3], m[2]+m[4])
	}
	if m := envFileLine.FindStringSubmatch(message); m != nil {
		at := project.Location{File: shortName(m[1])}
		at.Line, _ = strconv.Atoi(m[2])
		if _, value, isOpen := strings.Cut(m[3], "unterminated quoted value "); isOpen {
			// The parser names the line at which it gave up.
			file, _ := readFile(m[1])
			if before, _, found := strings.Cut(string(file.Text), value); found {
				at.Line = 1 + strings.Count(before, "\n")
			}
		}
		return problemAt(at, withoutValue(m[3]))
	}
	if m := interpolation.FindStringSubmatch(message); m != nil {
		return w.explainInterpolation(m[1], m[2])
	}
	if m := cycle.FindStringSubmatch(message); m != nil {
		service, _ := w.find("services." + m[1])
		at := w.quotedIn(m[2], cmp.Or(service.Field("depends_on"), service))
		return problemAt(at, message+"; none of them could ever start")
	}
	if path := strings.TrimSuffix(fieldPath.FindString(message), " must"); path != "" {
		if v, isEnd := w.find(path); isEnd {
			return problemAt(v.At, strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(message, "'"), path), "': "))
		} else if v != nil {
			return problemAt(v.At, message)
		}
	}
	if m := serviceName.FindStringSubmatch(message); m != nil {
		if service, isEnd := w.find("services." + m[1]); isEnd {
			return problemAt(w.quotedIn(strings.Replace(message, m[0], "", 1), service), message)
		}
	}
	return problemAt(w.quotedIn(message, w.latestFirst()...), strings.Join(strings.Fields(message), " "))
}

func (w *writtenFiles) explainMissingFile(kind, path string) document.Problem {
	at := project.Location{File: shortName(path)}
	for _, root := range w.documents {
		visit(root, func(v *project.Value) {
			names := v.Kind == document.String && strings.Contains(v.At.Path, kind+"_file")
			if names && (at.Line == 0 || strings.HasSuffix(path, filepath.Join("/", v.Text))) {
				at = v.At
			}
		})
	}
	advice := ""
	if at.Line != 0 && kind == "env" {
		advice = "; make it, or write the entry as {path: ..., required: false}"
	}
	return problemAt(at, "the "+kind+" file "+shortName(path)+" does not exist"+advice)
}

// withoutValue keeps a line of an env file, which may be a secret, out of the message about it.
func withoutValue(message string) string {
	switch {
	case strings.HasPrefix(message, "unterminated quoted value"):
		return "a quote is never closed"
	case strings.HasPrefix(message, "Invalid template"):
		return "a value has a ${ that is not a variable; write $$ for a dollar sign, or use single quotes"
	}
	before, _, inName := strings.Cut(message, " in variable name")
	if inName {
		return before + " in a variable's name; a line is NAME=value, and the file is UTF-8"
	}
	return message
}

func (w *writtenFiles) explainInterpolation(path, message string) document.Problem {
	v, _ := w.find(path)
	at, mark := w.quotedIn("", v), "$"
	if m := required.FindStringSubmatch(message); m != nil {
		mark = "${" + m[1]
		message += "; set it in the environment, in .env or with --env-file"
	} else if strings.HasPrefix(message, "You may need to escape") {
		message = "has a ${ that is not a variable; write $$ for a dollar sign"
	}
	// The path does not say which item of a list it was.
	if uses := containing(mark, v); len(uses) > 0 {
		at = uses[0].At
	}
	return problemAt(at, message)
}

// quotedIn returns the place, within the values, of the text that the message repeats most of, or else that of the
// first value.
func (w *writtenFiles) quotedIn(message string, values ...*project.Value) project.Location {
	if len(values) == 0 || values[0] == nil {
		values = w.documents
	}
	if len(values) == 0 {
		return project.Location{File: "compose"}
	}
	best, bestScore := values[0].At, 0
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" \n\"':,", r) })
	consider := func(text string, at project.Location) {
		for _, part := range strings.Split(text, ":") {
			// What a message is about tends to come last.
			for i, word := range words {
				isMeant := word == part || len(part) > 3 && strings.HasSuffix(word, filepath.Join("/", part))
				if isMeant && i+1 > bestScore {
					best, bestScore = at, i+1
				}
			}
		}
	}
	for _, root := range values {
		visit(root, func(v *project.Value) {
			consider(v.Text, v.At)
			for _, e := range v.Entries {
				consider(e.Key, e.Value.At)
			}
		})
	}
	return best
}

func containing(text string, values ...*project.Value) (found []*project.Value) {
	for _, root := range values {
		visit(root, func(v *project.Value) {
			if strings.Contains(v.Text, text) {
				found = append(found, v)
			}
		})
	}
	return found
}

// explainWarning places a warning, or drops one that does not concern podinit.
func (w *writtenFiles) explainWarning(message string) document.Problems {
	if strings.Contains(message, "`version` is obsolete") || strings.HasPrefix(message, "Found multiple") {
		return nil
	}
	if name, isChoice := strings.CutPrefix(message, "Using "); isChoice {
		const warning = "is used, and not the other Compose file in its folder"
		return document.Problems{problemAt(project.Location{File: shortName(name)}, warning)}
	}
	m := unsetVariable.FindStringSubmatch(message)
	if m == nil {
		return document.Problems{w.explain(message)}
	}
	at := w.quotedIn("")
	if uses := append(containing("${"+m[1]+"}", w.documents...), containing("$"+m[1], w.documents...)...); uses != nil {
		at = uses[0].At
	}
	return document.Problems{problemAt(at, "the variable "+m[1]+" is not set, so it counts as empty")}
}

package simulate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"podinit/manifest"
)

// maxNamesShown keeps an error about a large pod readable.
const maxNamesShown = 20

func (s *Script) readApp(name string) (int, error) {
	var names []string
	for i, app := range s.apps {
		if app.Name == name {
			return i, nil
		}
		names = append(names, app.Name)
	}
	if len(names) > maxNamesShown {
		names = append(names[:maxNamesShown], "...")
	}
	return 0, fmt.Errorf("there is no app %q; the pod has %s", name, strings.Join(names, ", "))
}

// readAppDeath reads APP=CODE@SECONDS.
func (s *Script) readAppDeath(value string) (app int, end death, err error) {
	name, rest, _ := strings.Cut(value, "=")
	code, when, found := strings.Cut(rest, "@")
	if !found {
		return 0, end, errForm
	}
	if app, err = s.readApp(name); err != nil {
		return 0, end, err
	}
	number, notNumber := strconv.ParseUint(code, 10, 8)
	switch {
	case notNumber == nil:
		end = death{code: int(number)}
	case strings.EqualFold(code, "oom"):
		end = killedBy(sigkill)
		end.oom = true
	case signalNumber(code) != 0:
		end = killedBy(signalNumber(code))
	default:
		return 0, end, fmt.Errorf("%q is not an exit code from 0 to 255, a signal's name or oom", code)
	}
	end.when, err = s.readTime(when)
	return app, end, err
}

func killedBy(signal int) death { return death{code: 128 + signal, signal: signal} }

func signalNumber(name string) int {
	return manifest.Signal("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")).Number()
}

// readFailure reads APP[=DETAIL][@FROM[-TO]].
func (s *Script) readFailure(value string) (app int, detail string, during span, err error) {
	subject, times, timed := strings.Cut(value, "@")
	name, detail, _ := strings.Cut(subject, "=")
	during.to = forever
	app, err = s.readApp(name)
	if err != nil || !timed {
		return app, detail, during, err
	}
	during, err = s.readSpan(times)
	return app, detail, during, err
}

// readSpan reads FROM[-TO].
func (s *Script) readSpan(text string) (during span, err error) {
	from, to, ends := strings.Cut(text, "-")
	during.to = forever
	during.from, err = s.readTime(from)
	if err != nil || !ends {
		return during, err
	}
	during.to, err = s.readTime(to)
	if err == nil && during.to <= during.from {
		err = fmt.Errorf("%s is not later than %s", to, from)
	}
	return during, err
}

func readKind[Kind fmt.Stringer](name string, kinds ...Kind) (none Kind, err error) {
	var names []string
	for _, kind := range kinds {
		if strings.EqualFold(name, kind.String()) {
			return kind, nil
		}
		names = append(names, kind.String())
	}
	if name == "" {
		return none, errForm
	}
	return none, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}

// readTime reads seconds, or a duration such as 250ms or 2m.
func (s *Script) readTime(text string) (time.Duration, error) {
	withUnit := text
	if strings.Trim(text, "0123456789.") == "" {
		withUnit += "s"
	}
	t, err := time.ParseDuration(withUnit)
	if err != nil || t < 0 || t > latest {
		return 0, fmt.Errorf("%q is not a time; write one such as 30, 1.5, 250ms or 2m", text)
	}
	s.lastMention = max(s.lastMention, t)
	return t, nil
}

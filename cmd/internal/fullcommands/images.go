package fullcommands

import (
	"errors"
	"strings"

	"podinit/cmd/internal/commands"
	"podinit/image"
	"podinit/image/fetch"
	"podinit/internal/report"
)

// Fetcher returns what pulls and unpacks the images of a pod.
func (Commands) Fetcher(s *commands.Session) image.Fetcher { return fetchSession(s) }

func fetchSession(s *commands.Session) fetch.Session {
	session := fetch.Session{
		Note: func(message string) { s.Report.Log(report.Info, message) },
		Warn: func(message string) { s.Report.Log(report.Warning, message) },
	}
	if s.ShowsProgress() {
		session.Terminal = fetch.TerminalOf(s.Stderr)
	}
	return session
}

// AddImages pulls or imports images, and prints those that it has stored, even if others have failed.
func (Commands) AddImages(s *commands.Session, store *image.Store, r *commands.AddImagesRequest) (err error) {
	var added []fetch.Added
	if len(r.References) > 0 {
		added, err = fetchSession(s).Pull(store, r.References)
	} else {
		added, err = fetchSession(s).Import(store, r.Archives, r.Name, s.Stdin)
	}
	var text strings.Builder
	for _, one := range added {
		words := []string{one.ID}
		if !r.Quiet {
			words = append([]string{image.ShortID(one.ID)}, one.Names...)
		}
		text.WriteString(strings.TrimSpace(strings.Join(words, " ")) + "\n")
	}
	return errors.Join(err, s.Write(added, text.String()))
}

package format

import "podinit/internal/document"

// Excerpter returns what cuts single values out of the input.
func (in *Input) Excerpter() *document.Excerpter {
	return document.NewExcerpter(document.File{Text: in.utf8Text, Documents: in.Documents})
}

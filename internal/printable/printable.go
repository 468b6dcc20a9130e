// Package printable escapes what could steer a terminal, or forge a line of podinit's,
// in text that an app, a manifest or a server has chosen. It is pure.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line escapes control characters and bytes that are not UTF-8, as Go would. It keeps tabs.
func Line(text string) string {
	return escape(text, func(r rune) bool { return r == '\t' || strconv.IsGraphic(r) })
}

// Field also escapes tabs, which could forge a column, and spaces that only look like U+0020.
func Field(text string) string { return escape(text, strconv.IsPrint) }

func escape(text string, keep func(rune) bool) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if keep(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

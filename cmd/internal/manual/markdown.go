package main

import (
	_ "embed"
	"fmt"
	"os"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/stage0"
	"podinit/stage0/config"
)

//go:embed page.tmpl
var pageTemplate string

// manPage returns the man page as Markdown.
func manPage(program *cmdline.Command, version, date string) string {
	values := map[string]string{
		"VERSION":  version,
		"DATE":     date,
		"SUMMARY":  program.Summary,
		"COMMANDS": sections(program, program.Name, "###"),
		"CONFIG":   config.DefaultFile,
		"ROOT":     stage0.SystemRoot,
	}
	return os.Expand(pageTemplate, func(name string) string { return values[name] })
}

// sections describes a command, and then each one below it, under headings of one level.
func sections(command *cmdline.Command, path, heading string) string {
	var text strings.Builder
	summary := strings.ToUpper(command.Summary[:1]) + command.Summary[1:]
	fmt.Fprintf(&text, "%s %s\n\n%s.\n\n", heading, path, escape(summary))
	fmt.Fprintf(&text, "```text\n%s\n```\n\n", command.Synopsis(path))
	if len(command.Aliases) > 0 {
		fmt.Fprintf(&text, "It is also called `%s`.\n\n", strings.Join(command.Aliases, "` and `"))
	}
	for paragraph := range strings.SplitSeq(command.Description, "\n\n") {
		text.WriteString(prose(paragraph))
	}
	for _, flag := range command.Flags().Visible() {
		fmt.Fprintf(&text, "- `%s`: %s\n", flag.Synopsis(), escape(flag.Meaning()))
	}
	for _, sub := range command.Visible() {
		text.WriteString("\n" + sections(sub, path+" "+sub.Name, heading))
	}
	return text.String()
}

// prose turns a paragraph of help into Markdown. Its indented lines, which come last, are examples.
func prose(paragraph string) string {
	if paragraph == "" {
		return ""
	}
	sentences, examples, hasExamples := strings.Cut(paragraph, "\n  ")
	text := escape(strings.ReplaceAll(sentences, "\n", " ")) + "\n\n"
	if hasExamples {
		text += "```text\n" + strings.ReplaceAll(examples, "\n  ", "\n") + "\n```\n\n"
	}
	return text
}

// escape keeps Markdown from reading the punctuation of help as its own. Back quotes mean the same in both.
func escape(text string) string {
	return strings.NewReplacer(`*`, `\*`, `_`, `\_`, `[`, `\[`, `]`, `\]`, `<`, `\<`, `~`, `\~`).Replace(text)
}

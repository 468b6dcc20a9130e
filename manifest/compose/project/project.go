// Package project is what podinit and its Compose loader say to each other. The loader is a program of its own, since
// its libraries take milliseconds and megabytes to initialise. It reads one Request as JSON, and writes one Reply.
package project

import "podinit/internal/document"

// Program names the loader among the programs in podinit's file.
const Program = "compose"

// A Request names a project. The loader also reads its own environment and working directory, as Compose does.
type Request struct {
	// Files are merged in order. With none, the loader looks for them.
	Files    []File
	Name     string
	Profiles []string
	EnvFiles []string
	// Service, if set, leaves active only that one and those that it depends on.
	Service string
}

// A File is a Compose file that has been read.
type File struct {
	// Name is for messages, and Dir is where its relative paths start.
	Name, Dir string
	Text      []byte
}

// A Reply has either a Model, or Errors, or NoFile.
type Reply struct {
	// NoFile says that the request named no file, and that none was found.
	NoFile bool
	Name   string
	Dir    string
	// Model is the whole project in the specification's long forms, with the active services alone.
	Model *Value
	// Inactive names the services whose profiles are off.
	Inactive         []string
	Errors, Warnings document.Problems
	// Written has the documents of the files as they are, if there are Errors.
	Written []*Value
}

// A Location is the place in a user's file that a value came from, or the nearest thing around it.
type Location struct {
	File string
	document.Position
	Path string
}

// A Value is a node of YAML.
type Value struct {
	At      Location
	Kind    document.Kind
	Text    string   `json:",omitempty"`
	Items   []*Value `json:",omitempty"`
	Entries []Entry  `json:",omitempty"`
}

// An Entry is one key of a map, with its value.
type Entry struct {
	Key   string
	KeyAt document.Position
	Value *Value
}

// Field returns the value of a map's key, or nil. It may be called on a nil Value.
func (v *Value) Field(key string) *Value {
	if v == nil {
		return nil
	}
	for _, e := range v.Entries {
		if e.Key == key {
			return e.Value
		}
	}
	return nil
}

// Place returns the value as a document, whose messages point into the user's files.
func (v *Value) Place() document.Place {
	at := document.Root(v.At.File, &document.Node{})
	if v.At.Path != "" {
		at = at.Field(v.At.Path)
	}
	at = at.MovedTo(v.At.Position)
	at.Node = at.Made(v.Kind, v.Text)
	for _, item := range v.Items {
		at.Node.Push(item.Place().Node)
	}
	for _, e := range v.Entries {
		at.Node.Entries = append(at.Node.Entries, document.Entry{Key: e.Key, KeyAt: e.KeyAt, Value: e.Value.Place().Node})
	}
	return at
}

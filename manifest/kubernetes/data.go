package kubernetes

import (
	"strings"

	"podinit/internal/document"
	"podinit/manifest/internal/format"
)

// readData reads the keys and values of a ConfigMap or Secret.
func readData(filter *format.Filter, o *Object) {
	text, encoded := o.At.Field("data"), o.At.Field("binaryData")
	if o.Kind == "Secret" {
		o.At.Node.Visit(func(n *document.Node) { n.Secret = true })
		text, encoded = o.At.Field("stringData"), o.At.Field("data")
	}
	filter.Walk(o.At, o.Kind)
	if o.name == "" {
		filter.Errorf(o.At.Field("metadata").Field("name"), "is required")
	}
	o.data, o.binaryData = map[string]string{}, map[string]string{}
	if o.Kind == "Secret" {
		o.binaryData = o.data
	}
	eachKey(filter, encoded, func(key string, at document.Place) {
		o.binaryData[key] = ""
		if at.Written() {
			o.binaryData[key] = string(filter.Base64(at))
		}
	})
	eachKey(filter, text, func(key string, at document.Place) {
		if _, both := o.binaryData[key]; both && o.Kind == "ConfigMap" {
			filter.Errorf(at, "is also a key of `binaryData`; keep one")
		}
		// Text with a NUL byte can still be a file.
		if at.Node.Kind == document.String {
			o.data[key] = at.Text()
		} else {
			o.data[key] = filter.TextOrEmpty(at)
		}
	})
	o.broken = len(filter.Errors) > 0
}

func eachKey(filter *format.Filter, at document.Place, visit func(key string, value document.Place)) {
	if !at.Written() {
		return
	}
	for _, e := range filter.Entries(at) {
		if isDataKey(e.Key) {
			visit(e.Key, at.Enter(e))
		} else {
			// What stands there may be a key and its value, run together.
			filter.Errorf(at.MovedTo(e.KeyAt),
				`a key is up to 253 letters, digits, "-", "_" and ".", and does not start with ".."`)
		}
	}
}

func isDataKey(key string) bool {
	const longest, allowed = 253, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return key != "" && key != "." && len(key) <= longest && !strings.HasPrefix(key, "..") &&
		strings.Trim(key, allowed) == ""
}

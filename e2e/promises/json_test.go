package promises

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// libraries loads the packages of ours that the binary is made of.
func libraries(t *testing.T) (loaded []*types.Package) {
	t.Helper()
	compiled := map[string]string{}
	for line := range strings.Lines(string(output(t, "go", "list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}", "podinit/cmd/podinit"))) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for path := range compiled {
		if strings.HasPrefix(path, "podinit/") && !strings.HasPrefix(path, "podinit/cmd/") {
			library, err := loader.Import(path)
			if err != nil {
				t.Fatal(err)
			}
			loaded = append(loaded, library)
		}
	}
	return loaded
}

// The package is internal, but its types are what commands and the socket print.
func TestJSONKeysStay(t *testing.T) {
	all := libraries(t)
	scope := all[slices.IndexFunc(all, func(p *types.Package) bool { return p.Path() == "podinit/internal/api" })].Scope()
	var offered []string
	for _, name := range scope.Names() {
		if record, isStruct := scope.Lookup(name).Type().Underlying().(*types.Struct); isStruct && token.IsExported(name) {
			for i := range record.NumFields() {
				if key, _, _ := strings.Cut(reflect.StructTag(record.Tag(i)).Get("json"), ","); key != "" && key != "-" {
					offered = append(offered, name+"."+key)
				}
			}
		}
	}
	keeps(t, "json.txt", offered)
}

package promises

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
)

// The package is internal, but its types are what commands and the socket print.
const apiPackage = "podinit/internal/api"

// compiledAPI loads the types of apiPackage.
func compiledAPI(t *testing.T) *types.Scope {
	t.Helper()
	file := strings.TrimSpace(string(output(t, "go", "list", "-export", "-f", "{{.Export}}", apiPackage)))
	open := func(string) (io.ReadCloser, error) { return os.Open(file) }
	api, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(apiPackage)
	if err != nil {
		t.Fatal(err)
	}
	return api.Scope()
}

func TestJSONKeysStay(t *testing.T) {
	scope := compiledAPI(t)
	var offered []string
	for _, name := range scope.Names() {
		record, isStruct := scope.Lookup(name).Type().Underlying().(*types.Struct)
		if !isStruct || !token.IsExported(name) {
			continue
		}
		for i := range record.NumFields() {
			key, _, _ := strings.Cut(reflect.StructTag(record.Tag(i)).Get("json"), ",")
			if key != "" && key != "-" {
				offered = append(offered, name+"."+key)
			}
		}
	}
	keeps(t, "json.txt", offered)
}

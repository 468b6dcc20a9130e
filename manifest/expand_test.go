package manifest_test

import (
	"testing"

	"podinit/manifest"
)

func TestExpand(t *testing.T) {
	variables := map[string]string{"A": "1", "B": "2", "REF": "$(A)", "EMPTY": "", "a b": "3"}
	for text, want := range map[string]string{
		"plain":         "plain",
		"$(A)":          "1",
		"x$(A)$(B)y":    "x12y",
		"$(EMPTY)":      "",
		"$(a b)":        "3",
		"$(NOPE)-$(A)":  "$(NOPE)-1",
		"$(REF)":        "$(A)",
		"$$(A)":         "$(A)",
		"$$$(A)":        "$1",
		"$$$$(A)":       "$$(A)",
		"$$ $$$":        "$ $$",
		"$A ${A} $é $":  "$A ${A} $é $",
		"$()":           "$()",
		"$(A":           "$(A",
		"$(A $$ $(B":    "$(A $ $(B",
		"$(A))":         "1)",
		"$(X$(A))":      "$(X$(A))",
		"$(X $$)":       "$(X $$)",
		"$((1+2)) $(B)": "$((1+2)) 2",
		`\$(A)`:         `\1`,
	} {
		if got := manifest.Expand(text, variables); got != want {
			t.Errorf("%q expands to %q, want %q", text, got, want)
		}
	}
}

func TestVariablesSeeOnlyEarlierOnesAndArgumentsSeeAll(t *testing.T) {
	app := loadApp(t, `args: ["$(EARLY)", "$(A)", "$(PATH)"], env: [
		{name: EARLY, value: "$(A)"}, {name: A, value: x}, {name: B, value: "$(A)"}, {name: A, value: "$(A)y"},
			{name: NONE}]`)
	expectJSON(t, app.Environ(), `["EARLY=$(A)","A=xy","B=x","NONE="]`)
	expectJSON(t, app.Argv(), `["run","$(A)","xy","$(PATH)"]`)
	expectJSON(t, app.Expand([]string{"$(B)"}), `["x"]`)
}

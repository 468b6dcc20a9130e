package manifest

import (
	"strconv"
	"strings"

	"podinit/internal/document"
)

// This file catches slips: values that are well formed, but hardly ever what their writer meant.

// slipf reports a slip with which a cluster would run the pod. It is a warning in a Kubernetes pod, and otherwise an
// error.
func (v *validator) slipf(at document.Place, format string, args ...any) {
	if v.pod.Dialect != Kubernetes {
		v.Errorf(at, format, args...)
	} else if !v.Silenced(at) {
		v.Warnf(at, format, args...)
	}
}

// checkSize catches an amount of memory that lacks its unit, or has m for M. It goes by the amount and not by the
// suffix, since Kubernetes prints 1.2Gi as 1288490188800m.
func (v *validator) checkSize(at document.Place, size Quantity) {
	const page, advice = 4096, "megabytes are written as in 64Mi"
	switch bytes := size.Value(); {
	case bytes == 0 || bytes >= page || !at.Written():
	case strings.HasSuffix(string(size), "m"):
		v.slipf(at, "%s is in thousandths of a byte; %s", size, advice)
	case !strings.HasSuffix(string(size), "i") && !strings.HasSuffix(string(size), "k"):
		v.slipf(at, "%s is in bytes; %s", size, advice)
	}
}

// warnOfManyCores catches millicores that lack their m. A large machine's count of cores is seldom so round.
func (v *validator) warnOfManyCores(at document.Place) {
	cores, _ := strconv.Atoi(at.Text())
	if cores >= 100 && cores%50 == 0 && !v.Silenced(at) {
		v.Warnf(at, "is %d whole cores; for thousandths of a core, write %dm", cores, cores)
	}
}

// checkImageName catches the name that a template or a script leaves when it was not filled in. No registry has it.
func (v *validator) checkImageName(at document.Place, name string) {
	var why string
	switch {
	case strings.ContainsAny(name, "${}<>%"):
		why = "podinit expands no variables there, so fill it in first"
	case strings.Contains(name, "://"):
		why = "leave out the scheme"
	case strings.Trim(name, ":@/") != name || strings.Contains(name, "//") || strings.Contains(name, "/:"):
		why = "a part of it is empty"
	case strings.ContainsAny(name, "\"'`\\*?;|&()"):
		why = "write one such as busybox:1.37"
	default:
		return
	}
	report := v.Errorf
	if v.stored {
		report = v.Warnf
	}
	report(at, "%q is not an image's name; %s", name, why)
}

// warnOfVariable catches a path that is written with $NAME, ${NAME} or $(NAME). It may yet be a real file's name.
func warnOfVariable(f *document.Findings, path document.Place) {
	_, rest, _ := strings.Cut(path.Text(), "$")
	if rest != "" && (rest[0] == '{' || rest[0] == '(' || (rest[0] >= 'A' && rest[0] <= 'Z')) && !f.Silenced(path) {
		f.Warnf(path, "is used as it is written; podinit expands no variables in this path")
	}
}

// meansOctal reports whether a number with no leading zero may well be meant as octal, given the modes that it is
// read as in each base. 420 and 256 are how JSON spells 0644 and 0400, while nobody wants 400 to give 0620.
func meansOctal(asDecimal, asOctal FileMode) bool {
	return asDecimal != asOctal && asDecimal != 0o777 && (asOctal.isUsual() || !asDecimal.isUsual())
}

// isUsual reports whether the owner may read, and no class may do more than the one before it.
func (m FileMode) isUsual() bool {
	owner, group, others := m>>6&7, m>>3&7, m&7
	return owner&4 != 0 && group&^owner == 0 && others&^group == 0
}

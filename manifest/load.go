package manifest

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"podinit/internal/document"
)

// Options say where a manifest came from and what the command line changes.
type Options struct {
	// File and Dir are those of the Source that Load reads.
	File, Dir string
	// SkipFiles leaves out the checks that paths exist.
	SkipFiles bool
	// validating is set when no pod will be run from the result.
	validating bool
	// Workload chooses among Kubernetes objects, as KIND/NAME or NAME.
	Workload string
	// Workloads lets that be more than a Pod. The result is then a sample of its
	// pods, which is not to be run: see Pod.Workload.
	Workloads bool
	// Lenient makes a warning of an unknown or unsupported field in a format
	// other than the native one, unless losing it could weaken isolation.
	Lenient bool
	// Machine is what the downward API reports of the node.
	Machine Machine
	// Unisolated, if set, makes an error of each field that needs isolation.
	Unisolated *Unisolated
	// Admit, if set, may refuse a pod that Validate finds nothing wrong with. Each line of its error is a problem.
	Admit func(*Pod) error
	// Warn, if set, gets the warnings that only UseImages can find.
	Warn func(Problem)

	// Each of these replaces the manifest's value when it is set.
	Name        string
	ExitPolicy  ExitPolicy
	MaxRestarts *int
	MaxBackoff  *Seconds
	Grace       *Seconds
	Timeout     *Seconds
	HostNetwork *bool
	Hold        bool
	// Env is set in every app.
	Env Env
}

// Machine describes the host.
type Machine struct {
	Name                            string
	CPUs, MemoryBytes, StorageBytes int64
}

// Load is LoadAll for one file.
func Load(r io.Reader, opts Options) (pod *Pod, warnings Problems, err error) {
	text, err := Read(r)
	if err != nil {
		return nil, nil, err
	}
	return LoadAll([]Source{{File: opts.File, Dir: opts.Dir, Text: text}}, opts)
}

// LoadAll reads one pod from at least one source: a native manifest, an appc
// pod manifest, a bundle's config.json, or any number of files of Kubernetes
// objects. The error is a Problems that lists everything wrong with them.
func LoadAll(sources []Source, opts Options) (pod *Pod, warnings Problems, err error) {
	inputs, f, parsed := parseAll(sources, opts), &document.Findings{File: sources[0].File}, true
	for _, in := range inputs {
		f.Add(in.findings)
		parsed = parsed && in.format != unknownFormat
	}
	alone := slices.IndexFunc(inputs, func(in *input) bool { return in.format != kubernetesFormat })
	switch {
	case !parsed:
	case alone >= 0 && len(inputs) > 1:
		f.Errorf(
			inputs[alone].root,
			"this file is a whole pod, and cannot be combined with others; only Kubernetes objects can",
		)
	default:
		pod = compile(f, inputs, inputs, opts)
	}
	if len(f.Errors) > 0 {
		return nil, f.Warnings.Sorted(), f.Errors.Sorted()
	}
	return pod, f.Warnings.Sorted(), nil
}

// Report lists what is wrong with one source.
type Report struct{ Errors, Warnings Problems }

// Validate checks the pod of each source that holds one, and returns a report
// for each source. A Kubernetes pod may use the objects of all of them.
func Validate(sources []Source, opts Options) []Report {
	opts.validating, opts.Workloads = true, true
	inputs := parseAll(sources, opts)
	offers := func(in *input) bool { return len(workloads([]*input{in}, opts.Workload)) > 0 }
	someOffers := slices.ContainsFunc(inputs, offers)
	reports := make([]Report, len(inputs))
	for i, in := range inputs {
		f, own := &document.Findings{File: in.File}, opts
		f.Add(in.findings)
		if someOffers && in.format != kubernetesFormat {
			own.Workload = ""
		}
		if in.format != unknownFormat && (in.format != kubernetesFormat || offers(in) || !someOffers) {
			admit(f, compile(f, []*input{in}, inputs, own), opts.Admit)
		}
		reports[i] = Report{f.Errors.Sorted(), f.Warnings.Sorted()}
	}
	return reports
}

func admit(f *document.Findings, pod *Pod, rule func(*Pod) error) {
	if rule == nil || pod == nil || len(f.Errors) > 0 {
		return
	}
	if err := rule(pod); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			f.Errorf(pod.at, "%s", line)
		}
	}
}

func parseAll(sources []Source, opts Options) []*input {
	inputs := make([]*input, len(sources))
	for i, source := range sources {
		inputs[i] = parse(source, opts)
	}
	return inputs
}

// compile reads the pod that the candidates hold, which may use the objects of all.
func compile(f *document.Findings, candidates, all []*input, opts Options) *Pod {
	in := candidates[0]
	switch {
	case in.format == kubernetesFormat:
		return compileKubernetes(f, candidates, all, opts)
	case opts.Workload != "":
		f.Errorf(in.root, "--workload chooses among Kubernetes objects, and this file has none")
		return nil
	case in.format == appcFormat:
		return compileAppc(f, in, opts)
	case in.format == bundleFormat:
		return compileBundle(f, in, opts)
	}
	in.root.Node.RemoveExtensions()
	d := newDecoder(f)
	irrelevant := d.expandBundles(in, in.root, in.root.Field("apps").Items(), opts.Lenient)
	pod := d.pod(in.root)
	pod.Irrelevant = irrelevant
	if pod.prepare(d, in, opts) {
		pod.complete(f, in, opts, func() {})
	}
	return pod
}

func (d *decoder) pod(at document.Place) *Pod {
	pod := &Pod{UID: NewUID(), at: at}
	d.Decode(at, pod)
	return pod
}

// prepare gathers the decoded pod's members and applies the command line. It
// reports whether the pod is worth checking further.
func (p *Pod) prepare(d *decoder, in *input, opts Options) bool {
	p.Apps = append(slices.DeleteFunc(p.Apps, func(a *App) bool { return a == nil }), d.inlineApps...)
	p.Groups = append(slices.DeleteFunc(p.Groups, func(g *Group) bool { return g == nil }), d.inlineGroups...)
	if !admitMembers(d.Findings, p.at.Field("apps"), len(p.Apps)+len(p.Groups)) {
		return false
	}
	p.override(d.Findings, opts)
	p.resolvePaths(in.Dir)
	p.takeOffMountSuffixes(d.Findings)
	return !d.Full() && admitExpansion(d.Findings, p)
}

func admitMembers(f *document.Findings, at document.Place, count int) bool {
	if count > maxMembers {
		f.Errorf(at, "a pod has at most %d apps and groups", maxMembers)
	}
	return count <= maxMembers
}

// complete checks the pod, and fills in its format's defaults and then the native ones.
func (p *Pod) complete(f *document.Findings, in *input, opts Options, fillFormatDefaults func()) {
	v := &validator{Findings: f, pod: p}
	v.checkWritten()
	fillFormatDefaults()
	opts.File = in.File
	p.fillDefaults(opts)
	v.checkEffective()
	v.checkUnisolated(opts.Unisolated)
	if !opts.SkipFiles {
		v.checkFiles()
	}
}

// NewUID returns a random UUID. It is no secret, and the first use of
// crypto/rand would add to the start of every pod.
func NewUID() string {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rand.Uint64()), rand.Uint64())
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

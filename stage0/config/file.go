package config

import (
	"net/netip"
	"path/filepath"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/stage0/pods"
	"podinit/vm"
)

// The limits on the operator's file and on a machine's settings.
const (
	maxBytes  = 1 << 20
	maxValues = 100_000
)

func fileLimits() document.Limits {
	return document.Limits{Noun: "file", Bytes: maxBytes, Values: maxValues}
}

// operatorFile is the operator's file as it is written. The types of its fields check their own values.
type operatorFile struct {
	Allow            allowSection     `json:"allow"`
	CgroupParent     cgroupParent     `json:"cgroupParent"`
	Images           imagesSection    `json:"images"`
	MaskedPaths      pathsInApp       `json:"maskedPaths"`
	MountPropagation mountPropagation `json:"mountPropagation"`
	Network          networkSection   `json:"network"`
	ReadonlyPaths    pathsInApp       `json:"readonlyPaths"`
	Records          recordsSection   `json:"records"`
	Registries       registries       `json:"registries"`
	SeccompProfile   filePath         `json:"seccompProfile"`
	Serving          servingSection   `json:"serving"`
}

// recordsSection limits the logs and the records of ended pods.
type recordsSection struct {
	MaxAppLogBytes amount `json:"maxAppLogBytes"`
	MaxEndedBytes  amount `json:"maxEndedBytes"`
	MaxEndedPods   amount `json:"maxEndedPods"`
	MaxPodLogBytes amount `json:"maxPodLogBytes"`
}

// Parse reads the text of the operator's file called name. Its error is a document.Problems.
func Parse(name string, text []byte) (Config, error) {
	var file operatorFile
	d := document.NewDecoder(&document.Findings{File: name})
	// `privileged:` with its value forgotten must not leave the rule out.
	d.RequireValues = true
	d.Decode(document.ParseSettings(d.Findings, text, fileLimits()), &file)
	if err := d.Err(); err != nil {
		return Config{}, err
	}
	return file.config(), nil
}

// config arranges the settings by the package that uses them.
func (file *operatorFile) config() Config {
	config := Config{
		forbidden: file.Allow.forbidden(),
		Network:   file.Network.settings(),
		Records: pods.Limits{
			AppLogBytes: int64(file.Records.MaxAppLogBytes),
			PodLogBytes: int64(file.Records.MaxPodLogBytes),
			EndedPods:   int64(file.Records.MaxEndedPods),
			EndedBytes:  int64(file.Records.MaxEndedBytes),
		},
		Serving: Serving{
			TLSCertificate: string(file.Serving.TLSCertificate),
			TLSKey:         string(file.Serving.TLSKey),
			TrustedProxies: []netip.Prefix(file.Serving.TrustedProxies),
		},
	}
	config.Images.MaxBytes = int64(file.Images.MaxBytes)
	config.Images.MaxEntries = int64(file.Images.MaxEntries)
	config.Images.Registries = file.Registries
	config.Confinement.SeccompProfile = string(file.SeccompProfile)
	config.Confinement.MaskedPaths = append(file.MaskedPaths, vm.MaskedPaths()...)
	config.Confinement.ReadonlyPaths = file.ReadonlyPaths
	config.Confinement.FollowMounts = file.MountPropagation == hostToContainer
	if parent := string(file.CgroupParent); filepath.IsAbs(parent) {
		config.Confinement.CgroupParent = parent
	} else {
		config.Slice = parent
	}
	return config
}

// An amount is a quantity above zero.
type amount int64

func (a *amount) Decode(d *document.Decoder, at document.Place) {
	*a = amount(manifest.Quantity(at.Text()).Value())
	if *a <= 0 || strings.HasSuffix(at.Text(), "m") {
		d.Errorf(at, "must be an amount above 0, such as 500000 or 20Gi")
	}
}

// A filePath is absolute, since a later command or a detached controller may use it from another directory. In the
// file, a relative one starts at the file's own folder.
type filePath string

func (p *filePath) Decode(d *document.Decoder, at document.Place) {
	name := at.Text()
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(d.File), name)
	}
	name, err := filepath.Abs(name)
	if err != nil || at.Text() == "" {
		d.Unreadablef(at, "must be a path")
	}
	*p = filePath(name)
}

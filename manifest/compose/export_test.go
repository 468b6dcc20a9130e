package compose

var NamedSections = namedSections

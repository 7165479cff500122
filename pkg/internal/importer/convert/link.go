package convert

// A Link is an item of a listed machine's interfaces.
type Link struct {
	Interface string   `yaml:"interface"`
	DHCP      bool     `yaml:"dhcp,omitempty"`
	Addresses []string `yaml:"addresses,omitempty"`
	Routes    []Route  `yaml:"routes,omitempty"`
}

// A Route is one of a Link's.
type Route struct {
	Network string `yaml:"network"`
	Gateway string `yaml:"gateway"`
}

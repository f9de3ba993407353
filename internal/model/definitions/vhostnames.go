package definitions

// VHostNames returns those that a document declares. It leaves any fault for Import to report.
func VHostNames(data []byte) (names []string) {
	var p parser
	if p.parse(data) == nil {
		for _, v := range p.VHosts {
			names = append(names, v.Name)
		}
	}
	return names
}

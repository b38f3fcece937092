package discover

import (
	"path"
	"strings"
)

// hierarchy has the classes of one plugin.
type hierarchy struct {
	supertypes map[string][]string
	kinds      map[string]Kind
}

func (h hierarchy) kindOf(name string) Kind {
	kind, known := h.kinds[name]
	if known {
		return kind
	}
	h.kinds[name] = 0 // a damaged jar may hold a cycle
	supertypes, inPlugin := h.supertypes[name]
	if kind = interfaceKind(name); !inPlugin && kind == 0 {
		kind = kafkasKind(name)
	}
	for _, supertype := range supertypes {
		kind |= h.kindOf(supertype)
	}
	h.kinds[name] = kind
	return kind
}

const connectPackage = "org/apache/kafka/connect/"

func interfaceKind(name string) Kind {
	switch name {
	case connectPackage + "source/SourceConnector":
		return Source
	case connectPackage + "sink/SinkConnector":
		return Sink
	case connectPackage + "transforms/Transformation":
		return Transform
	case connectPackage + "transforms/predicates/Predicate":
		return Predicate
	case connectPackage + "storage/Converter":
		return Converter
	case connectPackage + "storage/HeaderConverter":
		return HeaderConverter
	case "org/apache/kafka/common/config/provider/ConfigProvider":
		return ConfigProvider
	}
	return 0
}

// kafkasKind knows Kafka's own plugins, which others extend and do not bundle.
func kafkasKind(name string) Kind {
	switch folder, class := path.Split(name); {
	case folder == "org/apache/kafka/common/config/provider/" && strings.HasSuffix(class, "ConfigProvider"):
		return ConfigProvider
	case !strings.HasPrefix(folder, connectPackage):
		return 0
	case folder == connectPackage+"transforms/":
		return Transform
	case folder == connectPackage+"transforms/predicates/":
		return Predicate
	case class == "SimpleHeaderConverter":
		return HeaderConverter
	case strings.HasSuffix(class, "Converter"):
		return Converter | HeaderConverter
	case strings.HasSuffix(class, "SinkConnector"):
		return Sink
	case strings.HasSuffix(class, "Connector") && class != "Connector":
		return Source
	}
	return 0
}

package state

import _ "embed"

// SchemaFile is the name of the schema in a cluster directory.
const SchemaFile = "cluster.schema.json"

// SchemaLine, in a cluster.yaml, has editors use the schema beside it.
const SchemaLine = "# yaml-language-server: $schema=./" + SchemaFile + "\n"

// Schema is the JSON Schema of cluster.yaml.
//
//go:generate go test ../pkg/internal/config -run IsCurrent -update
//go:embed cluster.schema.json
var Schema string

package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/tools/outfile"
)

var definitionCommands = []command{
	{
		name: "export_definitions", usage: "FILE", flags: formatFlag, run: exportDefinitions,
		summary: "Write the definitions to a file, or with - to standard output.\n\nWith -p, only those of one virtual host",
	},
	{
		name: "import_definitions", usage: "[FILE]", run: importDefinitions,
		summary: "Import definitions from a file or standard input, all of them or none.\n\nWith -p, into one virtual host",
		flags: func(f *pflag.FlagSet) {
			formatFlag(f)
			declareDryRun(f)
			f.Bool("skip-if-unchanged", false, "has no effect, since an import writes only what differs")
		},
	},
}

func formatFlag(f *pflag.FlagSet) { f.String("format", formatJSON, "only `json` is supported") }

func (c *call) definitionsPath() (string, error) {
	switch {
	case c.text("format") != formatJSON:
		return "", usagef("only the json format is supported")
	case c.flags.Changed("vhost"):
		return path("definitions", c.vhost), c.needVHost(c.vhost)
	}
	return path("definitions"), nil
}

func exportDefinitions(c *call) error {
	target, err := c.definitionsPath()
	if err != nil {
		return err
	}
	document, err := get[json.RawMessage](c, target)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, document, "", "  "); err != nil {
		return err
	}
	if outfile.IsStdout(c.stdout, c.args[0]) {
		c.printJSON(indented.Bytes())
		return nil
	}
	c.banner(`Exporting definitions in JSON to a file at "%s" ...`, c.args[0])
	return outfile.Replace(c.args[0], func(out io.Writer) error {
		_, err := out.Write(append(indented.Bytes(), '\n'))
		return err
	})
}

func (c *call) readDefinitions() ([]byte, error) {
	if len(c.args) == 0 || c.args[0] == "-" {
		c.banner("Importing definitions in JSON from standard input ...")
		return io.ReadAll(c.in)
	}
	c.banner(`Importing definitions in JSON from a file at "%s" ...`, c.args[0])
	data, err := os.ReadFile(c.args[0])
	if err != nil {
		return nil, failf(statusData, "%v", err)
	}
	return data, nil
}

func importDefinitions(c *call) error {
	target, err := c.definitionsPath()
	if err != nil {
		return err
	}
	data, err := c.readDefinitions()
	if err != nil {
		return err
	}
	r, err := c.do(http.MethodPost, target+"?dry_run="+c.text(dryRunFlag), nil, data)
	if err != nil {
		return badRequestAs(statusData, err)
	}
	if c.isSet(dryRunFlag) {
		return c.printImportPreview(r.body)
	}
	var report definitions.Report
	if err := json.Unmarshal(r.body, &report); err != nil {
		return fmt.Errorf("read the import's report: %w", err)
	}
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(report))
		return nil
	}
	c.warnOfImport(report.Warnings)
	c.banner("Imported, with %d change(s).", len(report.Changes))
	return nil
}

func (c *call) printImportPreview(answer []byte) error {
	var found mgmtapi.ImportPreview
	if err := json.Unmarshal(answer, &found); err != nil {
		return fmt.Errorf("read the import's preview: %w", err)
	}
	if c.formatter == formatJSON {
		c.printJSON(answer)
		return nil
	}
	c.warnOfImport(found.Warnings)
	c.printPreview(&found.Preview)
	c.banner("Dry run: %d change(s) would be made.", len(found.Changes))
	return nil
}

func (c *call) warnOfImport(warnings []string) {
	for _, warning := range warnings {
		c.warn(warning)
	}
}

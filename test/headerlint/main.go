// Command headerlint finds statements that hide in the header of an if or a switch, in every Go file under the
// current folder. A header may only declare what its condition tests, as in "if err := f(); err != nil".
//
// gocritic's initClause, which golangci-lint offers, finds calls there but no assignments.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	findings, err := checkTree(".")
	if err != nil {
		fmt.Fprintln(os.Stderr, "headerlint:", err)
		os.Exit(2)
	}
	for _, position := range findings {
		fmt.Printf("%s: a header may only declare what its condition tests; give this statement its own line\n", position)
	}
	if len(findings) > 0 {
		os.Exit(1)
	}
}

func checkTree(root string) (findings []token.Position, err error) {
	files := token.NewFileSet()
	err = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for node := range ast.Preorder(file) {
			statement, conditions := headerOf(node)
			if statement != nil && !declaresForConditions(statement, conditions) {
				findings = append(findings, files.Position(statement.Pos()))
			}
		}
		return nil
	})
	return findings, err
}

// headerOf returns the statement before the semicolon of an if or a switch, and what is tested after it.
func headerOf(node ast.Node) (statement ast.Stmt, conditions []ast.Node) {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init, []ast.Node{node.Cond}
	case *ast.TypeSwitchStmt:
		return node.Init, []ast.Node{node.Assign}
	case *ast.SwitchStmt:
		if node.Tag != nil {
			conditions = append(conditions, node.Tag)
		}
		for _, clause := range node.Body.List {
			for _, condition := range clause.(*ast.CaseClause).List {
				conditions = append(conditions, condition)
			}
		}
		return node.Init, conditions
	}
	return nil, nil
}

func declaresForConditions(statement ast.Stmt, conditions []ast.Node) bool {
	declaration, isAssignment := statement.(*ast.AssignStmt)
	if !isAssignment || declaration.Tok != token.DEFINE {
		return false
	}
	return slices.ContainsFunc(declaration.Lhs, func(declared ast.Expr) bool {
		name, isName := declared.(*ast.Ident)
		return isName && mentions(conditions, name.Name)
	})
}

func mentions(conditions []ast.Node, name string) bool {
	for _, condition := range conditions {
		for node := range ast.Preorder(condition) {
			if identifier, ok := node.(*ast.Ident); ok && identifier.Name == name {
				return true
			}
		}
	}
	return false
}

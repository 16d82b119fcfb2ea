package cause

import (
	"slices"
	"strings"
)

// libraries start the names of functions that are not the application's own.
var libraries = []string{
	"java.", "javax.", "jakarta.", "jdk.", "sun.", "kotlin.", "org.springframework.", "org.apache.", "com.google.",
	"runtime.", "runtime/", "reflect.", "created by ",
}

// isFrame reports whether line i is part of a Java, Node or Go stack.
func isFrame(lines []string, i int) bool {
	line := strings.TrimSpace(lines[i])
	if strings.HasPrefix(line, "at ") {
		// The first line of a text has lost its indent, and "at least one item is needed" is no frame.
		return lines[i][0] != 'a' || strings.HasSuffix(line, ")") && strings.Contains(line, ".")
	}
	return strings.HasPrefix(line, "... ") || strings.HasPrefix(line, "goroutine ") && strings.HasSuffix(line, "]:") ||
		isGoFile(lines, i) || isGoFile(lines, i+1)
}

func isGoFile(lines []string, i int) bool {
	return i < len(lines) && strings.HasPrefix(lines[i], "\t") &&
		(strings.Contains(lines[i], ".go:") || strings.Contains(lines[i], ".s:"))
}

// failedFunction names the application's innermost function in a Java, Node or Go stack. It leaves out the line
// number, which the next release would change.
func failedFunction(lines []string) string {
	// A stack that was taken while recovering starts with the functions that recovered.
	recovered := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "panic(") })
	for i := recovered + 1; i < len(lines); i++ {
		call, isAt := strings.CutPrefix(strings.TrimSpace(lines[i]), "at ")
		arguments := strings.LastIndexByte(call, '(')
		if arguments <= 0 || !isGoFile(lines, i+1) && (!isAt || !isFrame(lines, i)) {
			continue
		}
		name, file := strings.TrimSpace(strings.TrimPrefix(call[:arguments], "async ")), call[arguments:]
		isLibrary := slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if !isLibrary && !strings.Contains(file, "node_modules") && !strings.HasPrefix(file, "(node:") &&
			file != "(<anonymous>)" {
			return shortName(name)
		}
	}
	return ""
}

// shortName keeps a function's name and the type or package that has it. It drops the numbers that compilers give to
// closures, as in "main.run.func1" and "App.lambda$run$0".
func shortName(function string) string {
	parts := strings.FieldsFunc(function[strings.LastIndexByte(function, '/')+1:], func(r rune) bool {
		return strings.ContainsRune(".$(*)", r)
	})
	parts = slices.DeleteFunc(parts, func(part string) bool {
		return part == "lambda" || isNumber(strings.TrimPrefix(part, "func"))
	})
	return strings.Join(parts[max(len(parts)-2, 0):], ".")
}

// pythonFunction names the function in a traceback's line, if it is the application's own.
func pythonFunction(line string) string {
	file, function, _ := strings.Cut(line, ", in ")
	if !strings.HasPrefix(strings.TrimSpace(file), `File "`) || strings.Contains(file, "-packages") ||
		strings.Contains(file, "/lib/python") {
		return ""
	}
	return strings.TrimSpace(function)
}

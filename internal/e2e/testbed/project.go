package testbed

// Files holds contents by their paths.
type Files map[string]string

// WriteFiles writes files into a folder of a session's workspace.
func WriteFiles(server *Server, session, folder string, files Files) {
	server.T.Helper()
	for name, content := range files {
		WriteText(server, session, folder+"/"+name, content)
	}
}

// ProjectArgs returns the arguments of sandbox_install for a project, and any packages beside it.
func ProjectArgs(session, folder string, specs ...string) Args {
	args := Args{"session": session, "project": folder}
	if specs != nil {
		args["packages"] = specs
	}
	return args
}

// InstallProject installs a project, which must succeed.
func (s *Server) InstallProject(session, folder string, specs ...string) (result Installation) {
	s.T.Helper()
	s.Do("sandbox_install", ProjectArgs(session, folder, specs...), &result)
	return result
}

// Shell runs Bash in a session, stopping at the first failure, which fails the test. It returns the standard output.
func (s *Server) Shell(session, script string) string {
	s.T.Helper()
	ran := s.Eval(session, "(set -e\n"+script+"\n)", Args{"language": "bash", "timeout": 120_000})
	if ran.ExitCode != 0 {
		s.T.Fatalf("%s\ngave %s", script, ran.Text())
	}
	return ran.Stdout
}

package server

func (s *Server) addPage() {}

namespace circlet {}

"""What a server does as it starts, stops and is disturbed. These checks need --lifecycle."""

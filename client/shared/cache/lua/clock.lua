-- Reads the clock of the server that holds a key.
-- KEYS: the key.
-- Result: the time in Unix ms.
return math.floor(now() / 1000)

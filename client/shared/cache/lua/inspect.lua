-- Tells what keys hold, without sending their values.
-- KEYS: each key, followed by its side key.
-- Result: an empty string, then a 1-based index and a word for each key that unstale has not
-- written: "number" for a string of digits, or else its type.
local result = {''}
for i = 1, #KEYS, 2 do
  if redis.call('EXISTS', KEYS[i + 1]) == 0 then
    local content = redis.call('TYPE', KEYS[i]).ok
    local value = content == 'string' and redis.call('GET', KEYS[i])
    if not (value and is_ours(value)) then
      result[#result + 1] = i
      result[#result + 1] = value and string.match(value, '^%d+$') and 'number' or content
    end
  end
end
return result

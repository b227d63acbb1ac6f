-- Gives each generation key a number that it has never had: the time in microseconds, by the later
-- of two clocks, or else one more than its last.
-- KEYS: the generation keys. ARGV: the caller's time, a life in ms or "" for none, and "1" to leave
-- absent keys alone.
-- Result: an empty string, then a 1-based index and a reason for each key that was not written.
local time = math.max(now(), tonumber(ARGV[1]))
local result = {''}
for i, key in ipairs(KEYS) do
  local last = redis.pcall('GET', key)
  if not last and ARGV[3] == '1' then
    result[#result + 1] = i
    result[#result + 1] = 'skipped'
  elseif last and not (type(last) == 'string' and string.match(last, '^%d+$') and tonumber(last) < 2 ^ 53) then
    redis.call('UNLINK', key)
    result[#result + 1] = i
    result[#result + 1] = 'foreign'
  else
    redis.call('SET', key, string.format('%.0f', math.max(time, (tonumber(last) or 0) + 1)))
    if ARGV[2] ~= '' then redis.call('PEXPIRE', key, ARGV[2]) end
  end
end
return result

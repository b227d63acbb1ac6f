-- Writes each entry whose claim still stands.
-- KEYS: the entries. ARGV: the claim's life in ms, n, n lives in ms to use in turn, then each
-- key's new value, which starts with the fence of its claim.
-- Result: an empty string, then a 1-based index and a reason for each key that was not written.
local lives = tonumber(ARGV[2])
local result = {''}
local sub, find, keys, args = string.sub, string.find, KEYS, ARGV
local gathered = {} -- for each life, the arguments of an MSETEX
for life = 1, can_set_many() and lives or 0 do gathered[life] = {0} end

local values, last, fenced, loading = redis.call('MGET', unpack(keys))
for i = 1, #keys do
  local key, value, new = keys[i], values[i], args[2 + lives + i]
  if value ~= last then -- claims without an old value are all alike
    last, fenced, loading = value, value and #value > 34 and sub(value, 1, 34), value and is_loading(value)
  end
  if fenced and find(new, fenced, 1, true) == 1 then
    local many = gathered[1 + i % lives]
    if not loading then -- this call is a repeat
    elseif many then
      local n = #many
      many[n + 1], many[n + 2] = key, new
    else
      redis.call('SET', key, new, 'PX', args[3 + i % lives])
    end
  else
    local reason = 'superseded'
    if value and not is_ours(value) then
      redis.call('UNLINK', key)
      reason = 'foreign'
    elseif loading then
      -- The caller will report its change done, so the old value must not stay readable.
      redis.call('SET', key, sub(value, 1, 35) .. '"}', 'PX', ARGV[1])
    end
    result[#result + 1] = i
    result[#result + 1] = reason
  end
end

for life, many in ipairs(gathered) do
  local n = #many
  many[1], many[n + 1], many[n + 2] = (n - 1) / 2, 'PX', args[2 + life]
  if n > 1 then redis.call('MSETEX', unpack(many)) end
end
return result

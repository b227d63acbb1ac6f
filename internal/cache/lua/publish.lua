-- Writes each entry whose claim still stands.
-- KEYS: the entries. ARGV: the claim's life in ms, n, n lives in ms to use in turn, then each
-- key's new value, which starts with the fence of its claim.
-- Result: an empty string, then a 1-based index and a reason for each key that was not written.
local lives = tonumber(ARGV[2])
local result = {''}
local sub = string.sub

for i, value in ipairs(redis.call('MGET', unpack(KEYS))) do
  local key, new = KEYS[i], ARGV[2 + lives + i]
  if value and sub(value, 1, 34) == sub(new, 1, 34) then
    if is_loading(value) then -- else this call is a repeat
      redis.call('SET', key, new, 'PX', ARGV[3 + i % lives])
    end
  else
    local reason = 'superseded'
    if value and not is_ours(value) then
      redis.call('UNLINK', key)
      reason = 'foreign'
    elseif value and is_loading(value) then
      -- The caller will report its change done, so the old value must not stay readable.
      redis.call('SET', key, sub(value, 1, 35) .. '"}', 'PX', ARGV[1])
    end
    result[#result + 1] = i
    result[#result + 1] = reason
  end
end
return result
